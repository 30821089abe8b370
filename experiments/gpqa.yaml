# GPQA Diamond: graduate science (Rein et al., CC BY 4.0). Accept its terms on the hub, and run `hf auth login`.
#   export OPENAI_API_KEY=...
#   benchgrid run gpqa.yaml environments.gpqa.limit=20    # a pilot, whose trials the whole run reuses
environments:
  gpqa:
    kind: questions
    path: hf://datasets/Idavidrein/gpqa/gpqa_diamond.csv
    columns:    # the options are shuffled, since the first is always the right one
      id: Record ID
      question: Question
      answer: Correct Answer
      choices: [Correct Answer, Incorrect Answer 1, Incorrect Answer 2, Incorrect Answer 3]
    tags: [High-level domain, Subdomain]
    grader: choice
agents:
  gpt: {kind: chat, model: openai/gpt-5.5, max_tokens: 16000}
  oracle: {kind: oracle}    # must score 100
limits: {budget_usd: 20}
