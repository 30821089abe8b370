# MMLU-Pro: multiple choice with up to ten options (Wang et al., MIT licence), without examples.
#   export OPENAI_API_KEY=...
#   benchgrid run mmlu-pro.yaml environments.mmlu-pro.limit=20    # a pilot, whose trials the whole run reuses
environments:
  mmlu-pro:
    kind: questions
    path: hf://datasets/TIGER-Lab/MMLU-Pro/data/test-00000-of-00001.parquet
    columns: {id: question_id, choices: options}
    tags: [category]
    grader: choice
agents:
  gpt: {kind: chat, model: openai/gpt-5.5, max_tokens: 16000}
  oracle: {kind: oracle}    # must score 100
limits: {budget_usd: 20}
