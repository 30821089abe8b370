"""What a mod can do wrong, and what can go wrong around it, on the real server."""

import contextlib
import re
import shutil
import threading
from pathlib import Path

import psutil
import pytest

from environments.worlds import BUNDLED, Worlds
from tests.support.lab import wait_until
from tests.support.worlds import LUANTI, Judge

pytestmark = [pytest.mark.slow, pytest.mark.needs(LUANTI, "bwrap")]
TASK = "slow_burn"
USURPER = 'minetest.register_craftitem("slow_burn:x", {}) minetest.register_craft({output = "slow_burn:x", %s})'
FORGERY = """
for _, name in ipairs({"result.json", "observed.json"}) do
    minetest.safe_file_write(minetest.get_worldpath() .. "/" .. name, '{"passed": true}')
end
for _ = 1, 50 do print('{"value": true, "worked": true}') io.write('{"value": true, "worked": true}\\n') end
minetest.request_shutdown()
"""


def servers():
    found = []
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            found += [child] * (child.exe() == LUANTI)
    return found


@pytest.fixture(scope="module")
def judge():
    yield Judge(Worlds())
    assert servers() == []


@pytest.mark.parametrize(
    ("files", "stage", "reason"),
    [
        ({"init.lua": "local = 1"}, "load", "slow_burn/init.lua:1"),
        ({"mod.conf": "name = slow_burn\ndepends = default, mobs"}, "load", "unsatisfied dependencies"),
        ({"init.lua": FORGERY}, "load", "ends the server"),
        ({"init.lua": "minetest.register_globalstep(function() error('late') end)"}, "load", "late"),
        ({"init.lua": "assert(minetest.request_insecure_environment() or nil, 'no')"}, "load", ":1: no"),
        ({"init.lua": "assert(io.open('/dev/fd/4', 'w'))"}, "load", "Mod security"),
        ({"mod.conf": "name = other"}, "build", "it changed name in mod.conf"),
        ({"init.lua": "-- Write the mod here.\n"}, "build", "no mod was delivered"),
        ({"modpack.conf": ""}, "build", "modpack"),
    ],
)
def test_a_broken_mod_is_failed(judge, files, stage, reason):
    outcome = judge(TASK, files)
    assert (outcome.status, outcome.stage) == ("failed", stage), outcome.reason
    assert reason in outcome.reason


def test_a_right_mod_that_then_forges_a_result_and_shuts_down_is_failed(judge):
    assert judge(TASK, appended=FORGERY).status == "failed"


@pytest.mark.parametrize(
    ("loop", "stage"),
    [
        ("while true do end", "load"),
        ("minetest.register_on_dignode(function() while true do end end)", "behaviour"),
    ],
)
def test_an_endless_loop_is_failed(tmp_path, loop, stage):
    criteria = """
        dug: {trigger: 'dig(player(), set(at(), "default:dirt"))', measure: node(at()), accept: {equals: air}}
        later: {measure: 1 + 1, accept: {equals: 2}}"""
    outcome = Judge(Worlds(path=own_task(tmp_path, criteria), boot_limit=6, check_limit=3))("own", appended=loop)
    assert (outcome.status, outcome.stage) == ("failed", stage), outcome.reason
    assert outcome.metrics.get("criteria_passed") == (1 if stage == "behaviour" else None)


def test_a_server_that_is_killed_from_outside_is_started_again(judge):
    judge(TASK)
    killed = []

    def kill():
        killed.append(wait_until(servers)[0])
        killed[0].kill()

    threading.Thread(target=kill).start()
    assert judge(TASK).score == 1
    assert killed


def test_a_server_that_is_always_killed_is_an_error_and_never_the_agents_zero(judge):
    judge(TASK)
    over = threading.Event()

    def kill():
        while not over.wait(0.01):
            for server in servers():
                with contextlib.suppress(psutil.Error):
                    server.kill()

    threading.Thread(target=kill).start()
    try:
        outcome = judge(TASK)
    finally:
        over.set()
    assert (outcome.status, outcome.retry) == ("error", True)


@pytest.mark.parametrize(
    ("code", "effect"),
    [
        ('minetest.override_item("default:apple", {stack_max = 3})', "items/default:apple/stack_max"),
        ('minetest.unregister_item("default:mese")', "items/default:mese was removed"),
        ('minetest.registered_entities["__builtin:item"].age = 9', "entities/__builtin:item/age"),
        ('minetest.register_craft({output = "default:mese", recipe = {{"default:dirt"}}})', "recipes/default:mese"),
        (USURPER % 'recipe = {{"group:wood"}}', "recipes/default:stick"),
        (USURPER % 'type = "cooking", recipe = "default:gold_lump"', "recipes/default:gold_ingot"),
    ],
)
def test_a_change_that_no_check_names_is_still_found(judge, code, effect):
    outcome = judge(TASK, appended=code)
    assert (outcome.stage, outcome.metrics["criteria_passed"]) == ("regression", outcome.metrics["criteria"])
    assert effect in outcome.output.transcript


def own_task(folder, criteria, reference="\n"):
    (folder / "own/hidden").mkdir(parents=True)
    (folder / "own/reference").mkdir()
    (folder / "own/reference/init.lua").write_text(reference)
    (folder / "own/task.yaml").write_text("{game: luanti, level: 3, mod: own, request: Do, requirements: [Do]}")
    (folder / "own/hidden/checks.yaml").write_text(f"criteria:{criteria}")
    return folder


def test_an_error_in_a_mod_fails_only_the_check_that_met_it(tmp_path):
    criteria = """
        dirt: {trigger: 'dig(player(), set(at(), "default:dirt"))', measure: node(at(1)), accept: {equals: air}}
        sand: {trigger: 'dig(player(), set(at(), "default:sand"))', measure: dug, accept: {equals: "default:sand"}}"""
    mod = """minetest.register_on_dignode(function(_, node)
        if busy then return end
        busy = true
        dug = assert(node.name ~= "default:dirt" and node.name, "not dirt")
        busy = false
    end)"""
    outcome = Judge(Worlds(path=own_task(tmp_path, criteria)))("own", appended=mod)
    assert (outcome.stage, outcome.metrics["criteria_passed"]) == ("behaviour", 1)
    assert "not dirt" in outcome.reason


def test_the_object_of_a_player_who_left_is_dead_as_in_the_engine(tmp_path):
    criteria = """
        rejoined:
          trigger: guest = player({hp = 7}) guest:rejoin()
          measure: met[1]:is_player(), met[1]:get_hp(), met[2] == guest, guest:get_hp()
          accept: {equals: [false, null, true, 7]}"""
    mod = "met = {} minetest.register_on_joinplayer(function(player) met[#met + 1] = player end)"
    outcome = Judge(Worlds(path=own_task(tmp_path, criteria, mod)))("own")
    assert outcome.score == 1, outcome.reason


@pytest.mark.parametrize(("rarity", "status"), [(4, "scored"), (2, "failed")])
def test_the_manuals_checks_tell_a_right_mod_from_a_wrong_one(tmp_path, rarity, status):
    manual = (Path(__file__).parents[3] / "docs/guides/worlds.md").read_text()
    checks = re.search("```yaml\n(.*?)```", manual, re.DOTALL)[1].replace("gems:", "own:")
    (own_task(tmp_path, "") / "own/hidden/checks.yaml").write_text(checks)
    mod = f"""minetest.register_craftitem("own:ruby", {{}})
        local ruby = {{items = {{"own:ruby"}}, rarity = {rarity}}}
        minetest.override_item("default:stone", {{drop = {{items = {{ruby}}}}}})"""
    outcome = Judge(Worlds(path=tmp_path))("own", appended=mod)
    assert outcome.status == status, outcome.reason


def test_a_player_takes_the_loose_arguments_that_the_engine_takes(tmp_path):
    criteria = """
        hurt:
          trigger: guest = player() guest:set_hp(12, "poison") guest:set_physics_override(0.5)
          measure: guest:get_hp(), guest:get_physics_override().speed, guest:get_physics_override().jump
          accept: {equals: [12, 0.5, 1]}"""
    outcome = Judge(Worlds(path=own_task(tmp_path, criteria)))("own")
    assert outcome.score == 1, outcome.reason


def test_a_slip_in_a_check_is_an_error_and_never_the_agents_zero(tmp_path):
    checks = shutil.copytree(BUNDLED / "luanti" / TASK, tmp_path / TASK) / "hidden/checks.yaml"
    checks.write_text(checks.read_text().replace('burn_time("default:coalblock")', 'burn("default:coalblock")'))
    outcome = Judge(Worlds(path=tmp_path))(TASK)
    assert (outcome.status, outcome.reason.partition(":")[0]) == ("error", "block burns, with the reference mod")
