"""How the size of a regressor's errors varies from row to row, and where it was measured.

With p the prediction and z the network's inputs, the mean absolute error is modelled as

    log σ = g(p) + Σⱼ gⱼ(zⱼ),

where each g is piecewise linear, and flat beyond its last knot. An input gets a curve only if that
lowers the Bayesian information criterion.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

Curve = tuple[int, tuple[float, ...], tuple[float, ...]]
"""The signal (0 for p, and 1 + j for zⱼ), the knots, and the values there."""

_KNOTS = (0.01, 0.25, 0.5, 0.75, 0.9, 0.99)  # As quantiles.
_STEP = 0.55  # The prior's standard deviation for the change from one knot to the next.
_MOST_INPUTS, _MOST_ROWS, _ITERATIONS = 3, 5000, 12
_FAR = 0.5  # Of an input's range. Beyond that, intervals widen with the distance.
_NEAR_CONSTANT = 0.01  # Of its value: the range of an input that never varied.


@dataclass(frozen=True)
class Spread:
    """What shapes an interval, besides the sizes of the errors.

    Attributes:
        curves: Those of each output.
        never_negative: For each output, whether no target was negative.
        ranges: (input, lowest, highest) in training, for each encoded input that is an amount.
            Any far values that it was trained on follow as further ranges.
    """

    curves: tuple[tuple[Curve, ...], ...]
    never_negative: tuple[bool, ...]
    ranges: tuple[tuple[int, float, float], ...]

    def scale(self, predicted: np.ndarray, z: np.ndarray) -> np.ndarray:
        """σ for each row and output, relative to its usual size."""
        logs = np.zeros_like(predicted)
        for output, curves in enumerate(self.curves):
            for signal, knots, values in curves:
                at = z[:, signal - 1] if signal else predicted[:, output]
                logs[:, output] += np.interp(at, knots, values)
        return np.exp(logs)

    def never_narrow(self, predicted: np.ndarray, z: np.ndarray) -> "Spread":
        """With no curve below its median over these rows."""

        def raised(output: int, curve: Curve) -> Curve:
            signal, knots, values = curve
            at = z[:, signal - 1] if signal else predicted[:, output]
            usual = np.median(np.interp(at, knots, values))
            return signal, knots, tuple(np.maximum(values, usual).tolist())

        curves = [tuple(raised(i, each) for each in own) for i, own in enumerate(self.curves)]
        return replace(self, curves=tuple(curves))

    def remoteness(self, x: np.ndarray) -> np.ndarray:
        """For each row and entry of `ranges`, how far outside it lies. Past 1, that is far."""
        inputs, low, high = np.reshape(self.ranges, (-1, 3)).T
        x = x[:, inputs.astype(int)]
        beyond = np.fmax(0, np.maximum(low - x, x - high))
        reach = np.maximum(_FAR * (high - low), np.finfo(float).tiny)
        constant = np.where(beyond > _NEAR_CONSTANT * np.abs(high), np.inf, 0)
        with np.errstate(over="ignore"):
            remote = np.where(high > low, beyond / reach, constant)
        _, first, own = np.unique(inputs, return_index=True, return_inverse=True)
        for further in np.setdiff1d(np.arange(len(inputs)), first):
            remote[remote[:, further] == 0, first[own[further]]] = 0
            remote[:, further] = 0
        return remote


class _Fitted(NamedTuple):
    curves: tuple[Curve, ...]
    ratios: np.ndarray
    criterion: float


def fit_curves(
    misses: np.ndarray, predicted: np.ndarray, z: np.ndarray, independent: float
) -> tuple[Curve, ...]:
    """The curves for one output, whose `misses` are worth so many `independent` ones."""
    every = slice(None, None, 1 + len(misses) // _MOST_ROWS)
    sizes, signals = np.abs(misses[every]), np.column_stack([predicted[every], z[every]])
    if not sizes.any():
        return ()
    # No single error may decide a curve, nor a run of exact answers send it to -∞.
    sizes = np.clip(sizes / sizes.mean(), 0.01, max(1, np.sort(sizes)[-2] / sizes.mean()))
    worth = min(1, independent / len(sizes))
    best, used = _fitted(sizes, signals, [0], worth), [0]
    shapes = np.hstack([signals, np.abs(signals - np.median(signals, axis=0))])
    shapes = (shapes - shapes.mean(axis=0)) / np.maximum(shapes.std(axis=0), 1e-12)
    for _ in range(min(_MOST_INPUTS, z.shape[1])):
        promise = np.abs((best.ratios - 1) @ shapes).reshape(2, -1).max(axis=0)
        promise[used] = -1
        used.append(int(promise.argmax()))
        if (larger := _fitted(sizes, signals, used, worth)).criterion >= best.criterion:
            break
        best = larger
    return best.curves


def _fitted(sizes: np.ndarray, signals: np.ndarray, used: list[int], worth: float) -> _Fitted:
    """Fisher scoring for Laplace errors, whose cost is Σ (log σ + |e|/σ)."""
    from scipy.linalg import block_diag

    knots = [np.unique(np.quantile(signals[:, each], _KNOTS)) for each in used]
    hats = [
        np.interp(signals[:, signal], own, peak)
        for signal, own in zip(used, knots, strict=True)
        for peak in np.eye(len(own))
    ]
    design = np.column_stack(hats)
    steps = block_diag(*(np.diff(np.eye(len(own)), axis=0) for own in knots)) / _STEP
    inverse = np.linalg.pinv(worth * design.T @ design + steps.T @ steps, hermitian=True)
    values = np.zeros(len(hats))
    for _ in range(_ITERATIONS):
        slope = worth * (sizes * np.exp(-design @ values) - 1) @ design - steps.T @ steps @ values
        change = inverse @ slope
        values += change / max(1, np.abs(change).max())
    logs = design @ values
    ratios = sizes * np.exp(-logs)
    # The misfit counts in units of the errors' own dispersion, which heavy tails raise.
    misfit = 2 * worth * np.sum(logs + ratios) / max(0.5, np.var(sizes))
    split = np.split(values, np.cumsum([len(own) for own in knots])[:-1])
    curves = zip(used, knots, split, strict=True)
    return _Fitted(
        tuple((signal, tuple(own.tolist()), tuple(at.tolist())) for signal, own, at in curves),
        ratios,
        float(misfit + len(steps) * np.log(max(worth * len(sizes), 8))),
    )
