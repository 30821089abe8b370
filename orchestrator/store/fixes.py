"""The fixes that changed what an agent is given for the same settings. A store notes when each first reached it."""

FILE_MODES = "file modes"
TOOL_SEARCH = "tool search"

BEFORE = {
    FILE_MODES: "a task's executable files reached the agent without their run bit",
    TOOL_SEARCH: "Claude Code could hide MATLAB's tools behind ToolSearch, which SimuVerity forbids",
}
"""By each fix's name in the store, what happened before the fix."""
