"""A NARX network in the coordinates that make it easy to train.

Successive samples are nearly equal, while the dynamics lie in their small differences. So the
network that is trained sees whitened taps, and only corrects the best linear one-step model:

    y = ARX(taps) + σ·(mlp(z) + bypass(z)),    z = whitening·taps,

where σ is that model's error. All of this is linear, so it folds back into a plain `narx`.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np

from jaxnn._numerics import Params
from jaxnn.identification import _policy as policy
from jaxnn.identification._lags import Lags
from jaxnn.identification._limits import Limit, limited
from jaxnn.identification._recorded import Record
from jaxnn.networks.diagrams import feedback, parallel, series, side_by_side
from jaxnn.networks.dynamics import TappedDelay
from jaxnn.networks.layers import Dense
from jaxnn.networks.network import Network
from jaxnn.networks.recipes import mlp
from jaxnn.networks.wiring import Gain, Rescale


class Form(NamedTuple):
    """What the search chooses about a network.

    Attributes:
        integrating: The system behaves alike at any level of its output. The network sees only
            how the past outputs differ from the latest, and predicts the change.
        linear_input: The inputs reach only the bypass, as a force acts on a mass.
    """

    lags: Lags
    neurons: int
    limits: tuple[Limit, ...] = ()
    integrating: bool = False
    linear_input: bool = False


@dataclass(frozen=True)
class Correction:
    """A form with its fixed parts. The hidden layer and the bypass each have a whitening."""

    form: Form
    channels: tuple[int, int]
    arx: np.ndarray
    offset: np.ndarray
    sigma: np.ndarray
    to_hidden: np.ndarray
    to_bypass: np.ndarray

    @classmethod
    def of(cls, records: list[Record], form: Form) -> "Correction":
        taps, y = form.lags.regression(records)
        size, outputs, feedback = taps.shape[1], y.shape[1], form.lags.feedback
        first_output = size - outputs * len(feedback)
        level, seen = np.zeros((outputs, size)), np.eye(size)
        if form.integrating:
            latest = first_output + outputs * int(np.argmin(feedback)) + np.arange(outputs)
            level = seen[latest]
            seen[first_output:] -= np.tile(level, (len(feedback), 1))
            seen = np.delete(seen, latest, axis=0)
        regressors, change = np.column_stack([taps @ seen.T, np.ones(len(y))]), y - taps @ level.T
        solution = np.linalg.lstsq(regressors, change, rcond=1e-9)[0]
        sigma = np.maximum(np.std(change - regressors @ solution, axis=0), 1e-9)

        def whitening(seen: np.ndarray) -> np.ndarray:
            scaled = taps @ seen.T / len(y) ** 0.5
            _, spread, directions = np.linalg.svd(scaled, full_matrices=False)
            # Directions that vary by less than σ hold noise, and are not blown up.
            return directions / np.hypot(spread, sigma.min())[:, None] @ seen

        only_outputs = form.linear_input and len(seen) > first_output
        return cls(
            form,
            (records[0][0].shape[1], outputs),
            level + solution[:-1].T @ seen,
            solution[-1],
            sigma,
            whitening(seen[first_output:] if only_outputs else seen),
            whitening(seen),
        )

    @property
    def may_integrate(self) -> bool:
        """Whether the linear model all but holds any level of its output."""
        outputs, count = self.channels[1], len(self.form.lags.feedback)
        held = self.arx[:, -outputs * count :].reshape(outputs, count, outputs).sum(axis=1)
        has_other_taps = len(self.to_bypass) > outputs
        return has_other_taps and np.allclose(
            held, np.eye(outputs), rtol=0, atol=policy.HOLDS_LEVEL
        )

    @property
    def net(self) -> Network:
        """The closed loop to train."""
        (inputs, outputs), (lags, neurons, limits, *_) = self.channels, self.form
        lines = [TappedDelay(inputs, lags.inputs)] if inputs else []
        taps = side_by_side(*lines, TappedDelay(outputs, lags.feedback))
        hidden = series(Gain(self.to_hidden), mlp([len(self.to_hidden), neurons, outputs]))
        bypass = series(Gain(self.to_bypass), Dense(len(self.to_bypass), outputs, bias=False))
        correction = series(
            parallel(hidden, bypass, merge="sum"), Rescale(0, self.sigma, self.offset)
        )
        body = series(taps, parallel(Gain(self.arx), correction, merge="sum"))
        return feedback(limited(body, limits))

    def start(self, members: int, random: np.random.Generator) -> Params:
        """Stacked parameters that hardly correct anything yet."""
        size, neurons, outputs = len(self.to_hidden), self.form.neurons, self.channels[1]

        def draw(scale: float, *shape: int) -> np.ndarray:
            return random.normal(0, scale, (members, *shape))

        return (
            {"weight": draw(size**-0.5, neurons, size), "bias": draw(policy.HIDDEN_BIAS, neurons)},
            {"weight": draw(policy.OUTPUT_WEIGHT, outputs, neurons), "bias": draw(0, outputs)},
            {"weight": draw(0, outputs, len(self.to_bypass))},
        )

    def folded(self, params: Params, lags: Lags, neurons: int) -> Params:
        """Stacked parameters for a plain `narx` with these or more delays and neurons."""
        first, last, bypass = jax.tree.map(lambda leaf: np.asarray(leaf, np.float64), params)
        sigma, places = self.sigma[:, None], np.eye(self.form.neurons, neurons)
        taps = np.equal.outer(self._tap_numbers(self.form.lags), self._tap_numbers(lags))
        linear = self.arx + sigma * bypass["weight"] @ self.to_bypass
        hidden = places.T @ first["weight"] @ self.to_hidden @ taps
        offset = self.sigma * last["bias"] + self.offset
        return (
            {"weight": hidden, "bias": first["bias"] @ places},
            {"weight": sigma * last["weight"] @ places, "bias": offset},
            {"weight": linear @ taps},
        )

    def _tap_numbers(self, lags: Lags) -> list[int]:
        """A number for each tap that is the same in every set of delays."""
        inputs, outputs = self.channels
        of_u = [delay * inputs + c for delay in lags.inputs for c in range(inputs)]
        return of_u + [-delay * outputs + c for delay in lags.feedback for c in range(outputs)]
