# MATH-500: competition mathematics (Hendrycks et al., in OpenAI's split; MIT licence).
#   export OPENAI_API_KEY=...
#   benchgrid run math-500.yaml environments.math-500.limit=20    # a pilot, whose trials the whole run reuses
environments:
  math-500:
    kind: questions
    path: hf://datasets/HuggingFaceH4/MATH-500/test.jsonl
    columns: {id: unique_id, question: problem}
    instructions: 'Reason step by step, and put your final answer in \boxed{}.'
    tags: [subject, level]
    grader: math
agents:
  gpt: {kind: chat, model: openai/gpt-5.5, max_tokens: 16000}
  oracle: {kind: oracle}    # must score 100
limits: {budget_usd: 20}
