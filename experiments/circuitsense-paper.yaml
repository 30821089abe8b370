# The CircuitSense paper's grid: its six models on perception, analysis and design. The download is only read.
# Providers retire models, so try them first with `doctor --call`, and pilot with `limit` in each environment.
#   export CIRCUITSENSE=/path/to/CircuitSense OPENAI_API_KEY=... ANTHROPIC_API_KEY=... OPENROUTER_API_KEY=...
#   benchgrid plan circuitsense-paper.yaml
#   benchgrid run circuitsense-paper.yaml
environments:
  perception:
    kind: circuits
    path: ${oc.env:CIRCUITSENSE}/Perception
    judge: &judge {model: openai/gpt-5.5, max_tokens: 4000}    # for answers in words
  curated:
    kind: circuits
    path: ${oc.env:CIRCUITSENSE}/Analysis/curated
    choices: {sweep: [true, false]}    # with the options, and as open questions
    judge: *judge
  synthetic:
    kind: circuits
    path: ${oc.env:CIRCUITSENSE}/Analysis/synthetic
    accept: [sign]                     # as the authors do; the strict figures are shown too
  design:
    kind: circuits
    path: ${oc.env:CIRCUITSENSE}/Design
    judge: *judge
agents:
  gpt-4o: {kind: chat, model: openai/gpt-4o, temperature: 0.1}
  # The paper's Claude Sonnet 4 is retired. This is the nearest model that Anthropic serves.
  claude-sonnet-4-6: {kind: chat, model: anthropic/claude-sonnet-4-6, temperature: 0.1}
  gemini-2.5-pro: &routed
    kind: chat
    model: openai/google/gemini-2.5-pro
    base_url: https://openrouter.ai/api/v1
    api_key_env: OPENROUTER_API_KEY
    temperature: 0.1
  qwen2.5-vl: {<<: *routed, model: openai/qwen/qwen2.5-vl-72b-instruct}
  internvl3: {<<: *routed, model: openai/opengvlab/internvl3-78b}
  glm-4.5v: {<<: *routed, model: openai/z-ai/glm-4.5v}
