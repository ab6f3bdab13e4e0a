"""What is to be minimized: a network's loss on some data."""

from collections.abc import Callable
from dataclasses import field
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxnn.losses import Loss, mse
from jaxnn.networks.protocol import Network, State, state_columns
from jaxnn.numerics import Params, as_column, float_type
from jaxnn.records import STATIC, Record

_SAMPLES_AT_ONCE = 2048


class Problem(Record):
    """A network, data and a loss. A row is one example, or one record of a dynamic network.

    Attributes:
        x: Inputs, (rows, in) or (rows, T, in).
        y: Targets, (rows, out) or (rows, T, out).
        weight: Each sample's share of the cost, (rows,) or (rows, T), adding up to 1. Zeros mask
            padding and warm-up steps. None gives equal shares.
        state: Each record's starting state, as `simulate` returns it. None is the initial state.
        truncate: Gradients flow back within stretches of this many ticks, and no further.
    """

    net: Network = field(metadata=STATIC)
    x: Any
    y: Any
    loss: Loss = field(default=mse, metadata=STATIC)
    weight: Any = None
    state: State = None
    truncate: int | None = field(default=None, metadata=STATIC)

    @property
    def rows(self) -> int:
        return len(self.x)

    @property
    def dtype(self) -> np.dtype[Any]:
        return float_type(self.x)

    @property
    def ticks(self) -> int:
        """The length of a record; 1 for static data."""
        return self.x.shape[1] if self.x.ndim == 3 else 1

    @property
    def samples(self) -> Any:
        """How many samples count."""
        if self.weight is None:
            return self.rows * self.ticks
        return jnp.sum(self.weight > 0).astype(self.dtype)

    @property
    def rows_at_once(self) -> int:
        """How many rows `evaluate` takes at a time."""
        return min(self.rows, max(1, _SAMPLES_AT_ONCE // self.ticks))

    def shares(self) -> Array:
        """`weight`, written out even where all shares are equal."""
        if self.weight is None:
            return jnp.full(self.x.shape[:-1], 1 / self.samples, self.dtype)
        return self.weight

    def outputs(self, params: Params) -> Array:
        """The network's outputs as columns: (out, rows), or (out, T, rows)."""
        state = state_columns(self.net, self.state, (self.rows,), self.dtype)
        if self.x.ndim == 2:
            return self.net.step_columns(params, state, self.x.T)[1]
        if self.truncate is None or self.truncate >= self.ticks:
            return self.net.scan_columns(params, state, self.x.T)[1]

        def stretch(state: State, u: Array) -> tuple[State, Array]:
            state, y = self.net.scan_columns(params, lax.stop_gradient(state), u.swapaxes(0, 1))
            return state, y.swapaxes(0, 1)

        u = jnp.pad(self.x.transpose(1, 2, 0), [(0, -self.ticks % self.truncate), (0, 0), (0, 0)])
        _, y = lax.scan(stretch, state, u.reshape(-1, self.truncate, *u.shape[1:]))
        return jnp.concatenate(y)[: self.ticks].swapaxes(0, 1)

    def cost(self, params: Params) -> Array:
        """The mean loss."""
        return self.cost_of(self.outputs(params))

    def cost_of(self, outputs: Any) -> Array:
        """The mean loss of these outputs, held as columns."""
        targets = self.y.T
        if outputs.shape != targets.shape:
            raise ValueError(f"y must have shape {outputs.shape[::-1]}, got {self.y.shape}.")
        if self.weight is None:
            return jnp.mean(self.loss.per_example(outputs, targets))
        # A weight of zero alone would not keep a masked NaN out of the cost or its gradient.
        counted = self.weight.T > 0
        losses = self.loss.per_example(outputs, jnp.where(counted, targets, 0))
        return jnp.sum(jnp.where(counted, self.weight.T * losses, 0))

    def evaluate(self, params: Params) -> Array:
        """`cost`, in memory that does not grow with the number of rows."""
        return self.average(lambda part: part.cost(params), self.rows_at_once)

    def average(self, function: Callable[[Self], Any], most_rows: int) -> Any:
        """`function(self)` for a function that is a mean over rows, computed part by part."""
        if self.rows <= most_rows:
            return function(self)
        size = -(-self.rows // -(-self.rows // most_rows))

        def add(total: Any, part: Self, share: Any) -> Any:
            return jax.tree.map(lambda sum_, term: sum_ + share * term, total, function(part))

        shapes = jax.eval_shape(function, self.take(np.arange(size)))
        zeros = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), shapes)
        return self.fold(add, zeros, jnp.arange(self.rows), size)

    def fold(
        self, step: Callable[[Any, Self, Any], Any], carry: Any, order: Array, size: int
    ) -> Any:
        """Apply `step(carry, batch, share of the rows)` to batches of `size` rows, in `order`.

        A short last batch is padded and masked, so that no row is dropped and no shape is new.
        """
        padding = -self.rows % size
        batches = jnp.pad(order, (0, padding), mode="edge").reshape(-1, size)

        def one_batch(carry: Any, inputs: tuple[Array, Array]) -> tuple[Any, None]:
            rows, first = inputs
            count = jnp.minimum(size, self.rows - first).astype(self.dtype)
            batch = self.take(rows, jnp.arange(size) < count if padding else None)
            return step(carry, batch, count / self.rows), None

        return lax.scan(one_batch, carry, (batches, size * jnp.arange(len(batches))))[0]

    def take(self, rows: Any, real: Array | None = None) -> Self:
        """A batch whose cost estimates the whole cost. Rows not marked `real` are padding."""
        x, y, weight, state = jax.tree.map(
            lambda leaf: jnp.asarray(leaf).at[rows].get(mode="promise_in_bounds"),
            (self.x, self.y, self.weight, self.state),
        )
        if weight is not None:
            weight = weight * (self.rows / len(rows))
        batch = self.replace(x=x, y=y, weight=weight, state=state)
        if real is None:
            return batch
        kept = as_column(real / jnp.mean(real, dtype=x.dtype), batch.shares())
        return batch.replace(weight=batch.shares() * kept)

    def input_rows(self) -> Any:
        """The inputs that count, as (samples, in): what a data-dependent initializer may see."""
        x = np.asarray(self.x)
        return (
            x.reshape(self.rows * self.ticks, x.shape[-1])
            if self.weight is None
            else x[np.asarray(self.weight) > 0]
        )
