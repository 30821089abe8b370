"""Minecraft and Terraria, against stand-ins for their programs."""

import pytest

from actors.games import CheckRaised, GameError
from environments.worlds import Worlds
from environments.worlds.building import contents
from tests.support.worlds import Judge, install_stand_in

pytestmark = [pytest.mark.slow, pytest.mark.needs("bwrap")]
TASKS = {"minecraft": ("clay_soil", "src/main/java/Extra.java"), "terraria": ("sharp_copper", "Extra.cs")}


@pytest.fixture(scope="module", params=TASKS)
def game(request, tmp_path_factory):
    settings = install_stand_in(request.param, tmp_path_factory.mktemp("game"))
    return Judge(Worlds(**settings)), settings, *TASKS[request.param]


def test_the_example_passes_and_its_flaw_fails(game):
    judge, settings, task, _ = game
    assert judge(task).score == 1, judge(task).reason
    assert Judge(Worlds(**settings, solution="flawed/wrong"))(task).stage == "behaviour"


@pytest.mark.parametrize(
    ("code", "stage", "reason"),
    [("SYNTAX_ERROR", "build", "';' expected"), ("CRASH_AT_LOAD", "load", "error")],
)
def test_a_broken_mod_is_failed_with_the_games_own_words(game, code, stage, reason):
    judge, _, task, source = game
    outcome = judge(task, {source: code})
    assert (outcome.status, outcome.stage) == ("failed", stage)
    assert reason in outcome.reason


def test_a_side_effect_is_found_in_terraria(tmp_path):
    outcome = Judge(Worlds(**install_stand_in("terraria", tmp_path), solution="flawed/side-effect"))("sharp_copper")
    assert (outcome.stage, outcome.reason) == ("regression", "items/CopperShortsword/crit went from 0 to 50")


def test_rcon_replies_of_any_length_arrive_whole(tmp_path):
    environment = Worlds(**install_stand_in("minecraft", tmp_path))
    (task,) = environment.tasks()
    game = environment.steps(task)[0].needs
    server = game.serve(game.build(contents(task.hidden["scaffold"]), "clay_soil", 60), "clay_soil", 1, 60)
    try:
        server.begin(60)
        for length in (0, 1, 4095, 4096, 4097, 8192, 100_000, 2):
            assert server.query(f"repeat {length}") == "x" * length
        with pytest.raises(CheckRaised, match="Unknown"):
            server.query("fly")
        with pytest.raises(GameError, match="1446"):
            server.query("say " + "x" * 2000)
    finally:
        server.stop()


@pytest.mark.parametrize(
    ("file", "text", "reason"), [("refuse-login", "", "refused the RCON login"), ("eula.txt", "eula=false", "EULA")]
)
def test_a_server_that_cannot_be_used_is_an_error(tmp_path, file, text, reason):
    settings = install_stand_in("minecraft", tmp_path)
    (tmp_path / "server" / file).write_text(text)
    outcome = Judge(Worlds(**settings))("clay_soil")
    assert outcome.status == "error"
    assert reason in outcome.reason


def test_a_load_error_amid_a_long_log_is_the_mods_failure(tmp_path):
    outcome = Judge(Worlds(**install_stand_in("terraria", tmp_path)))("sharp_copper", {"X.cs": "CHATTY CRASH_AT_LOAD"})
    assert (outcome.status, outcome.stage) == ("failed", "load")
    assert outcome.reason == "An error occurred while loading SharpCopper v0.1"


def test_terraria_finds_a_mods_item_by_its_listed_name_and_keeps_an_npc_alive(tmp_path):
    environment = Worlds(**install_stand_in("terraria", tmp_path))
    game = environment.steps(next(environment.tasks()))[0].needs
    built = game.build({"Blade.cs": b"class RubyBlade : ModItem { Item.damage = 40; }"}, "Gems", 60)
    server = game.serve(built, "Gems", 1, 60)
    try:
        server.begin(60)
        assert "Gems:RubyBlade" in server.query("items")
        assert server.query("item Gems:RubyBlade damage") == server.query("item Gems/RubyBlade damage") == 40
        assert server.query("spawn Zombie\ntick 60\nnpc active") is True
    finally:
        server.stop()
