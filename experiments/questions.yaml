# Your own questions, with saved replies and the two agents that test a grader. Needs no key.
#   benchgrid run questions.yaml
environments:
  filters: {kind: questions, path: data/questions.jsonl, grader: symbolic}
agents:
  saved: {kind: replay, path: data/replies.jsonl}
  oracle: {kind: oracle}     # must score 100
  nothing: {kind: nothing}   # must score 0
