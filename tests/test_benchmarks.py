import ast
import pkgutil
from pathlib import Path

import pytest

SCRIPTS = sorted(Path(__file__).parents[1].glob("benchmarks/*.py"))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.name)
def test_all_that_a_benchmark_imports_of_benchgrid_exists(script):
    """The scripts are too slow to run here, and some need their peers' packages."""
    imports = (node for node in ast.walk(ast.parse(script.read_text())) if isinstance(node, ast.ImportFrom))
    names = [f"{node.module}.{each.name}" for node in imports for each in node.names]
    ours = [name for name in names if name.startswith(("actors.", "environments.", "orchestrator.", "tests."))]
    assert [name for name in ours if not exists(name)] == []


def exists(name):
    try:
        pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return False
    return True
