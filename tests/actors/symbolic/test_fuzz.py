import subprocess
import sys
from pathlib import Path


def test_damaged_and_random_text_never_raises_under_a_memory_cap():
    command = [sys.executable, "-m", "benchmarks.checker_fuzz", "--runs", "2500", "--no-timing"]
    finished = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True, text=True, timeout=300)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert finished.stdout.startswith("2,500 inputs, 0 faults")
