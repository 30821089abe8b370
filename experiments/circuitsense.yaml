# API models on a CircuitSense download, which is only read.
#   export CIRCUITSENSE=/path/to/CircuitSense OPENAI_API_KEY=... ANTHROPIC_API_KEY=...
#   benchgrid plan circuitsense.yaml
#   benchgrid run circuitsense.yaml
environments:
  synthetic:
    kind: circuits
    path: ${oc.env:CIRCUITSENSE}/Analysis/synthetic
    limit: 20          # a pilot; raise or remove it, and these trials are reused
    accept: [sign]     # as the authors do, since a picture need not show polarity
agents:
  gpt: {kind: chat, model: openai/gpt-5.5, reasoning_effort: {sweep: [low, high]}}
  claude: {kind: chat, model: anthropic/claude-opus-4-8, max_tokens: 16000}
repeats: 3
