import io

import numpy as np
import pytest
from PIL import Image

from environments.worlds import Similarity, Worlds
from environments.worlds.similarity import Dino
from environments.worlds.visuals import visual
from orchestrator import AGENT, File, Inputs, Output
from tests.support.worlds import LUANTI

pytestmark = pytest.mark.needs(LUANTI)


class Colours(Similarity):
    def between(self, pictures, aspect):
        means = np.array([np.asarray(picture, float).mean(axis=(0, 1)) for picture in pictures])
        return -np.linalg.norm(means[:, None] - means, axis=2)


def png(pixels):
    Image.fromarray(pixels.astype(np.uint8)).save(stream := io.BytesIO(), "PNG")
    return File.of(stream.getvalue())


def looks(task, files, similarity):
    return visual(Inputs(outputs={AGENT: Output(files=files)}, hidden=task.hidden, settings={}, resource=similarity))


@pytest.fixture(scope="module")
def tasks():
    return [task for task in Worlds(visual=True).tasks() if task.hidden["visuals"]]


def test_a_missing_copied_broken_or_alien_texture_fails(tasks):
    name, natives = next(iter(tasks[0].hidden["visuals"].items()))
    cases = {
        "missing": {},
        "an unchanged native texture": {name: next(iter(natives.values()))},
        "not a PNG": {name: File.of(b"<svg/>")},
        "threshold": {name: png(np.full((16, 16, 4), (255, 0, 255, 255)))},
    }
    for reason, files in cases.items():
        output = looks(tasks[0], files, Colours())
        assert output.metrics["visuals_passed"] == 0
        assert reason in output.transcript


@pytest.mark.lengthy
def test_the_default_model_passes_the_references_and_retouched_natives_and_fails_noise(tasks):
    pytest.importorskip("transformers", reason="needs the visual extra")
    (model := Dino()).start()
    passed = {"retouched": [], "noise": []}
    for task in tasks:
        for name, natives in task.hidden["visuals"].items():
            assert looks(task, {name: task.solution.files[name]}, model).metrics["visuals_passed"] == 1
            noise = png(np.random.default_rng(0).integers(0, 256, (16, 16, 3)))
            passed["noise"].append(looks(task, {name: noise}, model).metrics["visuals_passed"])
            for native in list(natives.values())[:6]:
                pixels = np.asarray(Image.open(io.BytesIO(native.read_bytes())).convert("RGBA")) * [0.95, 1, 0.95, 1]
                passed["retouched"].append(looks(task, {name: png(pixels)}, model).metrics["visuals_passed"])
    assert not any(passed["noise"])
    assert np.mean(passed["retouched"]) > 0.7
