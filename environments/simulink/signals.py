"""The time grid of a scenario, and its inputs on that grid."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

Signal = npt.NDArray[np.float64]


def times(run: Mapping[str, Any]) -> Signal:
    return np.arange(round(run["stop"] / run["step"]) + 1, dtype=np.float64) * float(run["step"])


def sampled(shape: Any, t: Signal) -> Signal:
    """An input's values at the times `t`.

    Its `shape` is a number; `[time, value]` points joined by lines, where a repeated time is a step; or an offset with
    sines.
    """
    if isinstance(shape, int | float):
        return np.full_like(t, shape)
    if isinstance(shape, Mapping):
        waves = (amplitude * np.sin(2 * np.pi * hertz * t + phase) for amplitude, hertz, phase in shape["sines"])
        return sum(waves, sampled(shape["offset"], t))
    at, values = np.array(shape, dtype=np.float64).T
    # A sample that falls on a step, give or take rounding, has the new value.
    after = np.searchsorted(at, t + (t[1] - t[0]) * 1e-6, side="right")
    left, right = np.clip(after - 1, 0, len(at) - 1), np.clip(after, 0, len(at) - 1)
    span = at[right] - at[left]
    share = np.clip(np.divide(t - at[left], span, out=np.zeros_like(t), where=span > 0), 0, 1)
    return np.asarray(values[left] + share * (values[right] - values[left]))


def within(window: Sequence[float] | None, t: Signal) -> npt.NDArray[np.bool_]:
    """Which of the times lie in the window, give or take rounding. All of them, if there is no window."""
    slack = (t[1] - t[0]) * 1e-6
    return np.asarray((t >= window[0] - slack) & (t <= window[1] + slack)) if window else np.ones_like(t, dtype=bool)
