"""Measures how alike pictures are. The default measure is not the TPIPS of the paper."""

import importlib.metadata
import importlib.util
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from orchestrator import External

if TYPE_CHECKING:
    from PIL.Image import Image

Aspect = Literal["style", "identity"]
Matrix = np.ndarray[Any, np.dtype[np.floating[Any]]]
_SIDE = 224
_MEAN, _DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


class Similarity(External, ABC):
    """A measure of likeness between pictures, as the resource of the visual stage."""

    @abstractmethod
    def between(self, pictures: Sequence["Image"], aspect: Aspect) -> Matrix:
        """The similarity of each RGBA picture to each other one. Higher is more alike."""


@dataclass
class Dino(Similarity):
    """Cosines of a vision transformer's features: its class token for identity, and early statistics for style."""

    model: str = "facebook/dinov2-small"

    memory = 2**30
    start_limit = 900

    def require(self) -> None:
        if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
            raise OSError('the visual stage needs an extra. Run: pip install "benchgrid[visual]"')

    def versions(self) -> dict[str, str]:
        try:
            return {"transformers": importlib.metadata.version("transformers")}
        except importlib.metadata.PackageNotFoundError:
            return {}

    def start(self) -> None:
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        import torch
        from transformers import AutoModel

        torch.set_num_threads(1)
        self._network = AutoModel.from_pretrained(self.model).eval()
        self._known: dict[tuple[tuple[int, int], bytes], dict[str, Matrix]] = {}

    def _features(self, picture: "Image") -> dict[str, Matrix]:
        import torch
        from PIL import Image

        if (key := (picture.size, picture.tobytes())) not in self._known:
            # Pixel art is enlarged without smoothing, over a grey that favours neither dark nor light outlines.
            flat = Image.alpha_composite(Image.new("RGBA", picture.size, (128, 128, 128)), picture).convert("RGB")
            pixels = np.asarray(flat.resize((_SIDE, _SIDE), Image.Resampling.NEAREST), np.float32) / 255
            pixels = (pixels - _MEAN) / _DEVIATION
            with torch.inference_mode():
                seen = self._network(torch.from_numpy(pixels).permute(2, 0, 1)[None], output_hidden_states=True)
            early = [layer[0, 1:] for layer in seen.hidden_states[1:4]]
            style = torch.cat([part for layer in early for part in (layer.mean(0), layer.std(0))])
            self._known[key] = {"identity": seen.last_hidden_state[0, 0].numpy(), "style": style.numpy()}
        return self._known[key]

    def between(self, pictures: Sequence["Image"], aspect: Aspect) -> Matrix:
        features = np.array([self._features(picture)[aspect] for picture in pictures], float)
        features /= np.linalg.norm(features, axis=1, keepdims=True)
        return np.asarray(features @ features.T)
