# API models on the bundled circuits, within a budget and a rate limit.
#   export OPENAI_API_KEY=... ANTHROPIC_API_KEY=...
#   benchgrid plan api-models.yaml
#   benchgrid run api-models.yaml
environments:
  bundled: {kind: circuits}
agents:
  # Under a budget, max_tokens sets how much is reserved for each call.
  gpt: {kind: chat, model: openai/gpt-5.5, max_tokens: 16000, reasoning_effort: {sweep: [low, high]}}
  claude: {kind: chat, model: anthropic/claude-opus-4-8, max_tokens: 16000}
repeats: 3
limits:
  budget_usd: 20       # over all runs; raise it, and the sweep goes on
  endpoints:           # set these to your account's limits
    openai: {requests_per_minute: 500, tokens_per_minute: 500000}
    anthropic: {requests_per_minute: 50, concurrency: 8}
