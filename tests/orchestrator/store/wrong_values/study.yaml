# `store/` is what commit 74023bd wrote for this, and is never made again.
environments:
  wrong: {kind: "./wrong.py:Wrong"}
agents:
  careless: {kind: "./wrong.py:Careless"}
limits: {budget_usd: 5}
mlflow: {enabled: false}
