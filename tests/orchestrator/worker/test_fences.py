import pytest

from orchestrator.worker.fences import files_in

LUA, MATLAB = ["init.lua", "mod.conf"], ["oven.m"]
JAVA = ["src/main/java/mod/Main.java", "src/main/resources/fabric.mod.json"]


@pytest.mark.parametrize(
    ("expected", "reply", "files"),
    [
        (LUA, "```lua\nx = 1\n```", {"init.lua": "x = 1\n"}),
        (LUA, "```\nx = 1", {"init.lua": "x = 1"}),
        (LUA, "~~~Lua\r\nx = 1\r\n~~~", {"init.lua": "x = 1\n"}),
        (LUA, "1. Write this:\n   ```lua\n   x = 1\n   ```", {"init.lua": "x = 1\n"}),
        (LUA, "<think>\n```lua\ndraft = 1\n```\n</think>\n```lua\nx = 1\n```", {"init.lua": "x = 1\n"}),
        (LUA, "<answer>\n```lua\nx = 1\n```\n</answer>", {"init.lua": "x = 1\n"}),
        (LUA, "```lua\nlong = 1\n```\nUse `math.random`:\n```lua\nf()\n```", {"init.lua": "long = 1\n"}),
        (LUA, "### init.lua\n```lua\nlong = 1\n```\n### init.lua\n```lua\nx = 2\n```", {"init.lua": "x = 2\n"}),
        (LUA, "**mod.conf**\n```ini\nname = a\n```", {"mod.conf": "name = a\n"}),
        (LUA, "Your `mod.conf` needs this:\n```\nname = a\n```", {"mod.conf": "name = a\n"}),
        (LUA, '```lua title="lib/api.lua"\nx\n```', {"lib/api.lua": "x\n"}),
        (LUA, "```lua:ruby/init.lua\nx\n```", {"init.lua": "x\n"}),
        (LUA, "```lua\n-- File: api.lua\nx\n```", {"api.lua": "-- File: api.lua\nx\n"}),
        (LUA, "```bash\nsh build-and-load.sh\n```\nNo code.", {}),
        (LUA, "```lua ../../x.lua\nx\n```", {"init.lua": "x\n"}),
        (
            MATLAB,
            "```matlab\n% The oven.\nfunction y = oven(t)\n```\n```octave\nfunction [a, b] = rates(t, u, p)\n```",
            {"oven.m": "% The oven.\nfunction y = oven(t)\n", "rates.m": "function [a, b] = rates(t, u, p)\n"},
        ),
        (
            MATLAB,
            "```matlab\nfunction oven\n```\nRun:\n```matlab\nt = (0:100)'; y = oven(t, u, p); plot(t, y)\n```",
            {"oven.m": "function oven\n"},
        ),
        (LUA, "```lua\nx\n```\n```text\nruby/\n  init.lua\n```\n```\nA long log.\n```", {"init.lua": "x\n"}),
        (LUA, "As in the game's nodes.lua, register it so:\n```lua\nx\n```", {"init.lua": "x\n"}),
        (LUA, "`minetest.after`:\n```\nx\n```", {"init.lua": "x\n"}),
        (LUA, "```lua\n-- Strip e.g. ```lua\nx\n```", {"init.lua": "-- Strip e.g. ```lua\nx\n"}),
        (LUA, "Here it is: ```lua\nx\n```", {"init.lua": "x\n"}),
        (MATLAB, "```matlab\nfunction y = ...\n  oven(t)\n```", {"oven.m": "function y = ...\n  oven(t)\n"}),
        (
            MATLAB,
            "```matlab\nfunction oven\ndisp('a long body')\n```\nIts signature:\n```matlab\nfunction oven\n```",
            {"oven.m": "function oven\ndisp('a long body')\n"},
        ),
        (JAVA, "```java\npublic class Main {}\n```", {JAVA[0]: "public class Main {}\n"}),
        (JAVA, "Create `src/main/resources/a/b.json`:\n```json\n{}\n```", {"src/main/resources/a/b.json": "{}\n"}),
    ],
)
def test_a_fence_becomes_the_file_that_its_reply_means(expected, reply, files):
    assert files_in(reply, expected) == files
