"""A NARX network in the coordinates that make it easy to train.

Successive samples are nearly equal, while the dynamics lie in their small differences. So the
network that is trained sees whitened taps, and only corrects the best linear one-step model:

    y = ARX(taps) + σ·(mlp(z) + bypass(z)),    z = whitening·taps,

where σ is that model's error. All of this is linear, so it folds back into a plain `narx`.
"""

from dataclasses import dataclass

import jax
import numpy as np

from jaxnn.identification.lags import Lags, Recording
from jaxnn.networks.diagrams import feedback, parallel, series, side_by_side
from jaxnn.networks.dynamics import TappedDelay
from jaxnn.networks.layers import Dense
from jaxnn.networks.protocol import Network
from jaxnn.networks.recipes import mlp
from jaxnn.networks.wiring import Gain, Rescale
from jaxnn.numerics import Params


@dataclass(frozen=True)
class Correction:
    """The fixed parts, and the size of the hidden layer."""

    lags: Lags
    neurons: int
    channels: tuple[int, int]
    arx: np.ndarray
    offset: np.ndarray
    sigma: np.ndarray
    whitening: np.ndarray

    @classmethod
    def of(
        cls, records: list[Recording], lags: Lags, neurons: int, integrating: bool = False
    ) -> "Correction":
        """An `integrating` system behaves alike at any level of its output.

        Its network sees only how the past outputs differ from the latest, and predicts the change.
        """
        taps, y = lags.regression(records)
        size, outputs = taps.shape[1], y.shape[1]
        level, seen = np.zeros((outputs, size)), np.eye(size)
        if integrating:
            first = size - outputs * len(lags.feedback)
            latest = first + outputs * int(np.argmin(lags.feedback)) + np.arange(outputs)
            level = seen[latest]
            seen[first:] -= np.tile(level, (len(lags.feedback), 1))
            seen = np.delete(seen, latest, axis=0)
        taps, y = taps @ seen.T, y - taps @ level.T
        design = np.column_stack([taps, np.ones(len(y))])
        solution = np.linalg.lstsq(design, y, rcond=1e-9)[0]
        sigma = np.maximum(np.std(y - design @ solution, axis=0), 1e-9)
        _, spread, directions = np.linalg.svd(taps / np.sqrt(len(y)), full_matrices=False)
        # Directions that vary by less than σ hold noise, and are not blown up.
        whitening = directions / np.hypot(spread, sigma.min())[:, None] @ seen
        channels = records[0][0].shape[1], y.shape[1]
        return cls(
            lags, neurons, channels, level + solution[:-1].T @ seen, solution[-1], sigma, whitening
        )

    @property
    def may_integrate(self) -> bool:
        """Whether the linear model all but holds any level of its output."""
        outputs, count = self.channels[1], len(self.lags.feedback)
        held = self.arx[:, -outputs * count :].reshape(outputs, count, outputs).sum(axis=1)
        has_other_taps = len(self.whitening) > outputs
        return has_other_taps and np.allclose(held, np.eye(outputs), rtol=0, atol=1e-4)

    @property
    def net(self) -> Network:
        """The closed loop to train."""
        (inputs, outputs), size = self.channels, len(self.whitening)
        lines = [TappedDelay(inputs, self.lags.inputs)] if inputs else []
        taps = side_by_side(*lines, TappedDelay(outputs, self.lags.feedback))
        bypass = Dense(size, outputs, bias=False)
        learned = parallel(mlp([size, self.neurons, outputs]), bypass, merge="sum")
        correction = series(Gain(self.whitening), learned, Rescale(0, self.sigma, self.offset))
        return feedback(series(taps, parallel(Gain(self.arx), correction, merge="sum")))

    def start(self, members: int, random: np.random.Generator) -> Params:
        """Stacked parameters that hardly correct anything yet."""
        size, neurons, outputs = len(self.whitening), self.neurons, self.channels[1]

        def draw(scale: float, *shape: int) -> np.ndarray:
            return random.normal(0, scale, (members, *shape))

        return (
            {"weight": draw(size**-0.5, neurons, size), "bias": draw(0.5, neurons)},
            {"weight": draw(0.01, outputs, neurons), "bias": draw(0, outputs)},
            {"weight": draw(0, outputs, size)},
        )

    def folded(self, params: Params, lags: Lags, neurons: int) -> Params:
        """Stacked parameters for a plain `narx` with these or more delays and neurons."""
        first, last, bypass = jax.tree.map(lambda leaf: np.asarray(leaf, np.float64), params)
        sigma, places = self.sigma[:, None], np.eye(self.neurons, neurons)
        taps = np.equal.outer(self._tap_numbers(self.lags), self._tap_numbers(lags))
        linear = self.arx + sigma * bypass["weight"] @ self.whitening
        return (
            {
                "weight": places.T @ first["weight"] @ self.whitening @ taps,
                "bias": first["bias"] @ places,
            },
            {
                "weight": sigma * last["weight"] @ places,
                "bias": self.sigma * last["bias"] + self.offset,
            },
            {"weight": linear @ taps},
        )

    def _tap_numbers(self, lags: Lags) -> list[int]:
        """A number for each tap that is the same in every set of delays."""
        inputs, outputs = self.channels
        of_u = [delay * inputs + c for delay in lags.inputs for c in range(inputs)]
        return of_u + [-delay * outputs + c for delay in lags.feedback for c in range(outputs)]
