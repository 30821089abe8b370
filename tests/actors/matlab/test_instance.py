"""Real Octave, and the `matlab` engine against a stand-in."""

import contextlib
import socket

import psutil
import pytest

from actors.licences import Refused
from actors.matlab import Engine, Matlab, StartFailed, quoted
from actors.matlab.engines import how_to_install_engine
from tests.support.matlab import install_standin

pytestmark = [pytest.mark.slow, pytest.mark.needs("octave-cli", "bwrap")]
BOTH = pytest.mark.parametrize("engine", ["octave", "matlab"])


@pytest.fixture(autouse=True)
def behaviour(tmp_path, monkeypatch):
    variables, file = install_standin(tmp_path)
    monkeypatch.setenv("PATH", variables["PATH"])
    monkeypatch.syspath_prepend(variables["PYTHONPATH"])
    yield file
    assert not [child for child in psutil.Process().children(recursive=True) if child.name() == "octave-cli"]


@contextlib.contextmanager
def started(engine, start_limit=60, **settings):
    with contextlib.closing(Matlab(Engine(engine, start_limit=start_limit), **settings)) as resource:
        resource.start()
        yield resource


@BOTH
def test_errors_unclosed_code_and_a_stopped_loop_leave_it_usable(engine):
    text = "it's\n'); exit; %\\n"
    with started(engine) as resource, resource as matlab:
        assert matlab.run(f"x = 7; disp({quoted(text)})", 30) == ("ok", f"{text}\n", "")
        assert matlab.run("disp(1); error('no good')", 30) == ("error", "1\n", "no good")
        assert matlab.run("if x > 1", 30).ending == "error"
        assert matlab.run("while true, end", 0.5).ending == "timeout"
        assert matlab.run("disp(x)", 30).output.strip() == "7"
        assert matlab.run("exit(3)", 30).ending == "died"


def test_a_call_that_ignores_the_interrupt_is_killed():
    with started("octave") as resource, resource as matlab:
        assert matlab.run("eig(rand(4000));", 1).ending == "timeout"
        assert not matlab.instance.alive


def test_a_reset_instance_keeps_its_process_forgets_all_else_and_is_recycled():
    pids = []
    with started("octave", reuse="reset", most_uses=2) as resource:
        for _ in range(3):
            with resource as matlab:
                ran = matlab.run("global g; disp([exist('x'), exist('f.txt'), numel(g)]); disp(rand)", 30)
                pids.append((id(matlab.instance), matlab.instance.started_at, ran.output))
                matlab.run("x = 1; g = 1; fclose(fopen('f.txt', 'w')); cd /tmp", 30)
        assert resource.warm()
    assert pids[0] == pids[1] != pids[2]
    assert pids[0][2] == pids[2][2] and pids[0][2].split()[:3] == ["0", "0", "0"]


def test_a_warm_instance_that_has_died_is_replaced():
    with started("octave", reuse="reset") as resource:
        with resource:
            pass
        next(child for child in psutil.Process().children(recursive=True) if child.name() == "octave-cli").kill()
        with resource as matlab:
            assert matlab.run("disp(1)", 30).output == "1\n"


@pytest.mark.parametrize(
    ("word", "error", "message"),
    [("no-seat", Refused, "Error -4"), ("no-licence", StartFailed, "Error -1"), ("hang", StartFailed, "within 2 s")],
)
def test_matlab_may_not_start(behaviour, word, error, message):
    behaviour.write_text(word)
    with pytest.raises(error, match=message), started("matlab", 2 if word == "hang" else 60) as resource, resource:
        pass


def test_a_toolbox_without_a_seat_is_waiting_in_matlab_and_only_text_in_octave():
    code = "error('License checkout failed. License Manager Error -4')"
    with started("matlab") as resource:
        assert resource.versions() == {"matlab": "25.1.0.2943329 R2025a"}
        with pytest.raises(Refused), resource as matlab:
            matlab.run(code, 30)
        assert not resource.warm()
    with started("octave") as resource, resource as matlab:
        assert matlab.run(code, 30).ending == "error"


def test_matlab_keeps_the_host_name_by_which_the_licence_server_lists_it():
    with started("matlab") as resource, resource as matlab:
        assert matlab.run("disp(gethostname())", 30).output.strip() == socket.gethostname()


@pytest.mark.parametrize(
    ("version", "python", "advice"),
    [
        ("25.1.0.2943329 R2025a", (3, 12), "Run: pip install 'matlabengine==25.1.*'"),
        ("25.1.0.2943329 R2025a", (3, 13), "needs Python 3.12 or earlier"),
        ("26.2.0.1 R2026b", (3, 13), "Run: pip install 'matlabengine==26.2.*'"),
    ],
)
def test_the_advice_on_the_engine_suits_the_matlab_and_the_python(version, python, advice):
    assert advice in how_to_install_engine(version, python)
