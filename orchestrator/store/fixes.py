"""The fixes that changed what an agent is given for the same settings. A store notes when each first reached it."""

FILE_MODES = "file modes"
TOOL_SEARCH = "tool search"
CLAUDE_THINKING = "claude thinking"
CLAUDE_ROOM = "room for claude to think"
RESPONSES_API = "responses api"

BEFORE = {
    FILE_MODES: "a task's executable files reached the agent without their run bit",
    TOOL_SEARCH: "Claude Code could hide MATLAB's tools behind ToolSearch, which SimuVerity forbids",
    CLAUDE_THINKING: "reasoning_effort did not turn Claude's thinking on",
    CLAUDE_ROOM: "a Claude that thinks by default had a lower default for max_tokens, which thinking could use up",
    RESPONSES_API: "OpenAI's models were called through Chat Completions, which forgets their thinking between turns",
}
"""By each fix's name in the store, what happened before the fix."""
