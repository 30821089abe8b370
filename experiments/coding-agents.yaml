# Coding agents, and an API model with a shell, each in a sandbox without a network. They must write answer.txt.
#   sudo apt-get install bubblewrap
#   npm install -g @anthropic-ai/claude-code @openai/codex @google/gemini-cli
#   export ANTHROPIC_API_KEY=... OPENAI_API_KEY=... GEMINI_API_KEY=...
#   benchgrid doctor coding-agents.yaml
#   benchgrid run coding-agents.yaml
# For limits on memory and processes, give each agent an `image` that holds Node.js and its program.
environments:
  filters: {kind: questions, path: data/questions.jsonl, grader: symbolic, answer_file: answer.txt}
agents:
  claude: {kind: claude-code, model: claude-opus-4-8, time_limit: 900, max_cost_usd: 2, concurrency: 2}
  codex: {kind: codex, model: gpt-5.5, time_limit: 900, max_cost_usd: 2, concurrency: 2}
  gemini: {kind: gemini-cli, model: gemini-2.5-pro, time_limit: 900, max_cost_usd: 2, concurrency: 2}
  shell: {kind: chat, model: openai/gpt-5.5, tools: [shell], time_limit: 900, max_cost_usd: 2, concurrency: 2}
limits:
  budget_usd: 25
