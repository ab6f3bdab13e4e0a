"""A fixed block between a table's scaled inputs and a network, for wild and missing cells."""

import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxnn._checks import real_number, whole_number
from jaxnn._numerics import Params
from jaxnn.networks.network import Block, State


class Repair(Block):
    """Bound some channels, put 0 for NaN in some, and append a flag for where that was done.

    The inputs are standardized, so 0 is their mean.

    Attributes:
        bounds: (channel, low, high) for each channel that is bounded.
        filled: The channels in which NaN becomes 0. In the others it stays.
        flagged: The channels that get a further output, which is 1 for NaN and otherwise 0.
        dropped: The channels that are not passed on.
    """

    in_size: int
    bounds: Any = ()
    filled: Any = ()
    flagged: Any = ()
    dropped: Any = ()

    def __post_init__(self) -> None:
        in_size = whole_number("in_size", self.in_size)

        def channel(value: Any) -> int:
            if whole_number("A channel", value, 0) >= in_size:
                raise ValueError(f"A channel must lie below {in_size}, got {value}.")
            return int(value)

        filled, flagged, dropped = (
            tuple(sorted(set(map(channel, each))))
            for each in (self.filled, self.flagged, self.dropped)
        )
        bounds = tuple(
            (channel(each), real_number("low", low), real_number("high", high))
            for each, low, high in self.bounds
        )
        out_size = whole_number("The number of outputs", in_size - len(dropped) + len(flagged))
        self._normalize(in_size=in_size, out_size=out_size, bounds=bounds)
        self._normalize(filled=filled, flagged=flagged, dropped=dropped)

    def step(self, params: Params, state: State, x: Array) -> tuple[State, Array]:
        return state, self._of_rows(jnp, x.T).T

    def on_host(self, rows: np.ndarray) -> np.ndarray:
        """The same map in NumPy, for examples held as rows."""
        return self._of_rows(np, rows)

    def _of_rows(self, xp: Any, x: Any) -> Any:
        row, missing = (1,) * (x.ndim - 1) + (-1,), xp.isnan(x)
        low, high = self.limits.astype(x.dtype).reshape(2, *row)
        z = xp.clip(xp.where(missing & self.fills.reshape(row), 0, x), low, high)
        flags = missing[..., np.array(self.flagged, int)].astype(x.dtype)
        return xp.concatenate([z[..., self.kept], flags], axis=-1)

    def passes(self, inputs: np.ndarray) -> np.ndarray:
        return inputs[[*self.kept, *self.flagged]]

    @functools.cached_property
    def kept(self) -> np.ndarray:
        """The channels that are passed on, ahead of the flags."""
        return np.setdiff1d(np.arange(self.in_size), self.dropped)

    @functools.cached_property
    def fills(self) -> np.ndarray:
        """For each channel, whether it is filled."""
        return np.isin(np.arange(self.in_size), self.filled)

    @functools.cached_property
    def limits(self) -> np.ndarray:
        """The lower and the upper bound of each channel, (2, in)."""
        limits = np.tile([[-np.inf], [np.inf]], self.in_size)
        for channel, low, high in self.bounds:
            limits[:, channel] = low, high
        return limits
