import os
import pickle
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psutil

from actors.symbolic import Checker

ROOT = Path(__file__).resolve().parents[3]
SLOW = "(a + b + c + d + f + g + h)**60"
PAIRS = [
    ("1/(s + 1)", "<answer>2/(2s + 2)</answer>", "auto"),
    ("sin(2*t)", "2 sin t cos t", "auto"),
    ("u(t)", "u(t - 1e-9)", "auto"),
    ("1/3", "0.333", "auto"),
    ("x + y = 1", "2x = 2 - 2y", "auto"),
]


def python(code, **options):
    command = [sys.executable, "-P", "-c", f"import sys; sys.path.insert(0, {str(ROOT)!r})\n{code}"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)


def output(code, **options):
    with python(code, **options) as process:
        printed = process.stdout.read()
    assert process.returncode == 0
    return printed.strip()


def children():
    return {child.pid for child in psutil.Process().children()}


def test_rational_pairs_import_nothing_heavy():
    code = """
from actors.symbolic import Checker
Checker().versions()
assert Checker().check("1/(s + 1)", "H(s) = 1/(s + 2)").verdict == "different"
print([name for name in ("ray", "mlflow", "sympy", "numpy", "flint") if name in sys.modules])"""
    assert output(code) == "[]"


def test_verdicts_do_not_depend_on_the_process():
    code = f"""
from actors.symbolic import check
for reference, answer, method in {PAIRS!r}:
    print(check(reference, answer, method=method))"""
    assert len({output(code, env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12"}) == 1


def test_a_checker_pickles_and_equals_its_copy():
    checker = Checker(sympy_seconds=3)
    copy = pickle.loads(pickle.dumps(checker))
    assert copy == checker
    assert copy.check("s", "s").verdict == "equivalent"


def test_threads_get_the_verdicts_that_one_thread_gets():
    pairs = [*PAIRS, ("s", "s^2/s", "sympy"), ("s", "2s", "sympy")]
    with closing(Checker()) as checker, ThreadPoolExecutor(4) as threads:

        def verdict(pair):
            return checker.check(pair[0], pair[1], method=pair[2])

        assert list(threads.map(verdict, pairs * 6)) == list(map(verdict, pairs)) * 6


def test_sympy_starts_late_is_killed_at_its_deadline_and_starts_again():
    before = children()
    with closing(Checker(sympy_seconds=1)) as checker:
        checker.start()
        assert checker.check("s", "s").verdict == "equivalent"
        assert children() == before
        verdict = checker.check(SLOW, f"{SLOW} + (a + b + c + d + f + g)^59", method="sympy")
        assert (verdict.verdict, verdict.reason) == ("undecided", "SymPy did not finish in 1 s")
        assert children() == before
        assert checker.check("s", "s", method="sympy").verdict == "equivalent"
        assert len(children() - before) == 1
    assert children() == before


def test_a_busy_sympy_process_ends_when_its_parent_is_killed():
    code = f"""
from actors.symbolic import Checker
checker = Checker(sympy_seconds=600)
print(checker.check("s", "s", method="sympy").verdict, flush=True)
checker.check({SLOW!r}, "1", method="sympy")"""
    with python(code) as parent:
        try:
            assert parent.stdout.readline() == "equivalent\n"
            (helper,) = psutil.Process(parent.pid).children()
            while helper.status() != psutil.STATUS_RUNNING:
                time.sleep(0.01)
        finally:
            parent.kill()
    for _ in range(300):
        try:
            if helper.status() == psutil.STATUS_ZOMBIE:
                return
        except psutil.NoSuchProcess:
            return
        time.sleep(0.1)
    helper.kill()
    raise AssertionError("the SymPy process outlived its parent")


def test_the_sympy_process_imports_nothing_from_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "actors").mkdir()
    for name in ("actors/__init__.py", "sympy.py", "json.py"):
        (tmp_path / name).write_text("raise SystemExit('imported from the working directory')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with closing(Checker()) as checker:
        assert checker.check("s", "s^2/s", method="sympy").verdict == "equivalent"
