"""The built-in agents: saved replies, any command, a chat model, and command-line coding agents."""

KINDS = {
    "chat": "orchestrator.agents.chat:Chat",
    "claude-code": "orchestrator.agents.coding.claude:ClaudeCode",
    "codex": "orchestrator.agents.coding.codex:Codex",
    "command": "orchestrator.agents.command:Command",
    "gemini-cli": "orchestrator.agents.coding.gemini:GeminiCli",
    "nothing": "orchestrator.agents.canned:Nothing",
    "oracle": "orchestrator.agents.canned:Oracle",
    "replay": "orchestrator.agents.replay:Replay",
    "simuverity": "orchestrator.agents.simuverity:SimuVerityAgent",
}
"""By `kind`, where each agent's class is. A module is imported only when an experiment uses its kind."""
