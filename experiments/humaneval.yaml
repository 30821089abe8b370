# HumanEval: Python functions (Chen et al., MIT licence). The replies run in a sandbox.
#   export OPENAI_API_KEY=...
#   benchgrid run humaneval.yaml environments.humaneval.limit=20    # a pilot, whose trials the whole run reuses
environments:
  humaneval:
    kind: questions
    path: hf://datasets/openai/openai_humaneval/openai_humaneval/test-00000-of-00001.parquet
    columns: {id: task_id, question: prompt, answer: canonical_solution}
    instructions: Complete this Python function. Give the whole function in one code fence.
    grader: code
    program: "{{ prompt }}\n{{ code }}\n{{ test }}\ncheck({{ entry_point }})"
agents:
  gpt: {kind: chat, model: openai/gpt-5.5, max_tokens: 16000}
  oracle: {kind: oracle}    # must score 100
limits: {budget_usd: 20}
