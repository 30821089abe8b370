import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

pytest.register_assert_rewrite("tests.support")
from tests.support.lab import Lab  # noqa: E402
from tests.support.machine import missing  # noqa: E402
from tests.support.models import ModelServer  # noqa: E402


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        if absent := [program for program in marker.args if not shutil.which(program)]:
            missing(f"{item.name} needs {', '.join(absent)}")


def pytest_collection_modifyitems(items):
    for item in items:
        if "warm_ray" in item.fixturenames:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def _no_credentials(monkeypatch):
    for name in os.environ:
        if name.upper().startswith(("OPENAI_", "ANTHROPIC_", "MLFLOW_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")


@pytest.fixture(scope="module")
def warm_ray(tmp_path_factory):
    """One Ray for a module's in-process runs, whose workers see none of the user's keys or home."""
    from unittest.mock import patch

    from actors.embedded import embedded_ray
    from tests.support.lab import clean_environment

    with patch.dict(os.environ, clean_environment(tmp_path_factory.mktemp("home")), clear=True), embedded_ray():
        yield


@pytest.fixture
def lab(tmp_path, monkeypatch):
    made = Lab(tmp_path)
    monkeypatch.chdir(made.folder)
    yield made
    made.end_processes()


@pytest.fixture
def models():
    with ModelServer() as server:
        yield server
