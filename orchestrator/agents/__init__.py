"""The built-in agents."""

KINDS = {
    "chat": "orchestrator.agents.chat:Chat",
    "command": "orchestrator.agents.command:Command",
    "nothing": "orchestrator.agents.canned:Nothing",
    "oracle": "orchestrator.agents.canned:Oracle",
    "replay": "orchestrator.agents.canned:Replay",
}
