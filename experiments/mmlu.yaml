# MMLU: multiple choice in 57 subjects (Hendrycks et al., MIT licence), with five examples from each subject.
#   export OPENAI_API_KEY=...
#   benchgrid run mmlu.yaml environments.mmlu.limit=20    # a pilot, whose trials the whole run reuses
environments:
  mmlu:
    kind: questions
    path: hf://datasets/cais/mmlu/all/test-00000-of-00001.parquet
    columns: {choices: choices}
    answer_is: index
    fewshot: {path: "hf://datasets/cais/mmlu/all/dev-00000-of-00001.parquet", count: 5, same: subject}
    grader: choice
agents:
  gpt: {kind: chat, model: openai/gpt-5.5, max_tokens: 16000}
  oracle: {kind: oracle}    # must score 100
limits: {budget_usd: 20}
