"""What is to be minimized: a network's loss on some data."""

import functools
from collections.abc import Callable
from dataclasses import field
from typing import Any, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxnn._engine.forward import tick_by_tick
from jaxnn._numerics import Params, as_column, even_size, float_type
from jaxnn._struct import STATIC, Struct
from jaxnn.losses import Loss, as_loss, mse
from jaxnn.networks.combinators import has_loop
from jaxnn.networks.dynamics import TappedDelay
from jaxnn.networks.network import Network, State, scan_ticks, state_columns
from jaxnn.training._logits import on_logits

_SAMPLES_AT_ONCE = 2048

T = TypeVar("T")


class Problem(Struct):
    """A network, data and a loss. A row is one example, or one record of a dynamic network.

    Attributes:
        loss: As in `train`. Under cross-entropy, `net` loses a final softmax or logsig.
        x: Inputs, (rows, in) or (rows, T, in).
        y: Targets, (rows, out) or (rows, T, out).
        weight: Each sample's share of the cost, (rows,) or (rows, T), adding up to 1. Zeros mask
            padding and warm-up steps. None gives equal shares.
        state: Each record's starting state, as `simulate` returns it. None is the initial state.
        truncate: Gradients flow back within stretches of this many ticks, and no further.
        padded: Whether a record ends before the last tick. By default `weight` tells.
    """

    net: Network = field(metadata=STATIC)
    x: Any
    y: Any
    loss: Loss = field(default=mse, metadata=STATIC)
    weight: Any = None
    state: State = None
    truncate: int | None = field(default=None, metadata=STATIC)
    padded: bool | None = field(default=None, metadata=STATIC)

    def __post_init__(self) -> None:
        net, loss = on_logits(self.net, as_loss(self.loss))
        vars(self).update(net=net, loss=loss)
        if self.padded is None:
            traced = isinstance(self.weight, jax.core.Tracer)
            ends_early = np.ndim(self.weight) == 2 and (traced or not np.all(self.weight[:, -1]))
            vars(self).update(padded=ends_early)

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
    def targets(self) -> Any:
        """How many target values count."""
        return self.samples * self.net.out_size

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
        if self.x.ndim == 3:
            return self._through_time(functools.partial(scan_ticks, self.net, params), self.x)
        state = state_columns(self.net, self.state, (self.rows,), self.dtype)
        return self.net.step_columns(params, state, self.x.T)[1]

    def cost(self, params: Params) -> Array:
        """The mean loss."""
        if not self.padded or not _may_overflow(self.net):
            return self.cost_of(self.outputs(params))
        # An unstable loop would overflow in a long padding, and its gradient would be 0·∞ = NaN.
        # So the state is held at rest once a record has ended.
        ended = lax.cummax(self.weight, axis=1, reverse=True) == 0
        x = jnp.concatenate([self.x, ended[..., None]], axis=2, dtype=self.dtype)
        scan = functools.partial(tick_by_tick, self.net, params, resets=True)
        return self.cost_of(self._through_time(scan, x))

    def cost_of(self, outputs: Array | np.ndarray) -> Array:
        """The mean loss of these outputs, held as columns."""
        targets = self.y.T
        if outputs.shape != targets.shape:
            raise ValueError(f"y must have shape {outputs.shape[::-1]}, got {self.y.shape}.")
        if self.weight is None:
            return jnp.mean(self.loss.on_columns(jnp.asarray(outputs), targets))
        # A weight of zero alone would not keep a masked NaN out of the cost or its gradient.
        counted = self.weight.T > 0
        losses = self.loss.on_columns(jnp.where(counted[None], outputs, 0), targets)
        return jnp.sum(jnp.where(counted, self.weight.T * losses, 0))

    def evaluate(self, params: Params) -> Array:
        """`cost`, in memory that does not grow with the number of rows."""
        return self.average(lambda part: part.cost_of(part.outputs(params)), self.rows_at_once)

    def average(self, function: Callable[[Self], T], most_rows: int) -> T:
        """`function(self)` for a function that is a mean over rows, computed part by part."""
        if self.rows <= most_rows:
            return function(self)
        size = even_size(self.rows, most_rows)

        def add(total: T, part: Self, share: Array) -> T:
            return jax.tree.map(lambda sum_, term: sum_ + share * term, total, function(part))

        shapes = jax.eval_shape(function, self.take(np.arange(size)))
        zeros = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), shapes)
        return self.scan_batches(add, zeros, jnp.arange(self.rows), size)

    def scan_batches(
        self, step: Callable[[T, Self, Array], T], carry: T, order: Array, size: int
    ) -> T:
        """Apply `step(carry, batch, share of the rows)` to batches of `size` rows, in `order`.

        A short last batch is padded and masked, so that no row is dropped and no shape is new.
        """
        padding = -self.rows % size
        batches = jnp.pad(order, (0, padding), mode="edge").reshape(-1, size)

        def one_batch(carry: T, inputs: tuple[Array, Array]) -> tuple[T, None]:
            rows, first = inputs
            count = jnp.minimum(size, self.rows - first).astype(self.dtype)
            batch = self.take(rows, jnp.arange(size) < count if padding else None)
            return step(carry, batch, count / self.rows), None

        return lax.scan(one_batch, carry, (batches, size * jnp.arange(len(batches))))[0]

    def take(self, rows: Array | np.ndarray, real: Array | None = None) -> Self:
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

    def input_rows(self) -> np.ndarray:
        """The inputs that count, as (samples, in): what a data-dependent initializer may see."""
        x = np.asarray(self.x)
        if self.weight is None:
            return x.reshape(self.rows * self.ticks, x.shape[-1])
        return x[np.asarray(self.weight) > 0]

    def _through_time(self, scan: Callable[[State, Array], tuple[State, Array]], x: Array) -> Array:
        state = state_columns(self.net, self.state, (self.rows,), self.dtype)
        if self.truncate is None or self.truncate >= self.ticks:
            return scan(state, x.T)[1]

        def stretch(state: State, u: Array) -> tuple[State, Array]:
            state, y = scan(lax.stop_gradient(state), u.swapaxes(0, 1))
            return state, y.swapaxes(0, 1)

        u = jnp.pad(x.transpose(1, 2, 0), [(0, -self.ticks % self.truncate), (0, 0), (0, 0)])
        _, y = lax.scan(stretch, state, u.reshape(-1, self.truncate, *u.shape[1:]))
        return jnp.concatenate(y)[: self.ticks].swapaxes(0, 1)


def _may_overflow(net: Network) -> bool:
    """Whether its state can grow for ever. That of delay lines outside a loop cannot."""
    memories = (block for block in net.primitives() if block.is_dynamic)
    return has_loop(net) or not all(isinstance(m, TappedDelay) for m in memories)
