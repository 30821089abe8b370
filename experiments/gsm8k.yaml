# GSM8K: school word problems (Cobbe et al., MIT licence), with four worked examples.
#   export OPENAI_API_KEY=...
#   benchgrid run gsm8k.yaml environments.gsm8k.limit=20    # a pilot, whose trials the whole run reuses
environments:
  gsm8k:
    kind: questions
    path: hf://datasets/openai/gsm8k/main/test-00000-of-00001.parquet
    answer_pattern: '#### (.+)'
    template: "Question: {{ question }}\nAnswer:"
    fewshot: {path: "hf://datasets/openai/gsm8k/main/train-00000-of-00001.parquet", count: 4}
    grader: math
agents:
  gpt: {kind: chat, model: openai/gpt-5.5, max_tokens: 16000}
  oracle: {kind: oracle}    # must score 100
limits: {budget_usd: 20}
