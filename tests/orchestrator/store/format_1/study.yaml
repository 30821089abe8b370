environments:
  sums:
    kind: questions
    path: questions.jsonl
agents:
  gpt:
    kind: chat
    model: openai/small
    base_url: http://127.0.0.1:39755/v1
    price:
      input: 1
      output: 10
    max_tokens: 64
  script:
    kind: command
    run:
    - sh
    - solve.sh
    sandbox: none
mlflow:
  enabled: false
repeats: 2
limits:
  budget_usd: 5
