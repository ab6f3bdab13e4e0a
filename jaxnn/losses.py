"""Losses: the cost of outputs `a` against targets `t`, averaged over the examples."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array

from jaxnn.checks import choose
from jaxnn.numerics import float_type

_IN_OWN_LOSS = ContextVar("in_own_loss", default=False)  # There, a vector is one example.


@dataclass(frozen=True)
class Loss:
    """A named loss.

    Attributes:
        per_example: The cost of each column, from outputs and targets shaped (outputs, ...).
    """

    name: str
    per_example: Callable[[Array, Array], Array] = field(repr=False)

    def __call__(self, outputs: Any, targets: Any) -> Array:
        """The mean cost, with the outputs on the last axis. The two shapes must be equal."""
        a, t = jnp.asarray(outputs), jnp.asarray(targets)
        if a.shape != t.shape:
            raise ValueError(
                f"outputs has shape {a.shape} but targets has {t.shape}, and {self.name} does "
                "not broadcast. Reshape the targets, or for class labels use jax.nn.one_hot."
            )
        # Only a mean over the outputs is the same for both readings of a vector.
        if a.ndim == 1 and len(a) > 1 and self != mse and not _IN_OWN_LOSS.get():
            raise ValueError(
                f"{self.name} got vectors of {len(a)}, which could be one example or {len(a)}. "
                "Pass outputs[None] and targets[None] for one example, or outputs[:, None] and "
                "targets[:, None] for one output."
            )
        dtype = float_type(a, t)
        a, t = (jnp.moveaxis(jnp.atleast_1d(v), -1, 0) for v in (a, t))
        return jnp.mean(self.per_example(a.astype(dtype), t.astype(dtype)))

    def __reduce__(self) -> tuple[Any, ...]:
        # pickle finds a function by its name, and here the Loss has taken that name.
        built_in = BY_NAME.get(self.name) is self
        return (as_loss, (self.name,)) if built_in else (Loss, (self.name, self.per_example))


LossLike: TypeAlias = str | Callable[[Array, Array], Array]


def _loss(per_example: Callable[[Array, Array], Array]) -> Loss:
    return Loss(per_example.__name__, per_example)


@_loss
def quadratic(a: Array, t: Array) -> Array:
    """Nielsen's quadratic cost, ½‖t - a‖²."""
    return jnp.sum((t - a) ** 2, axis=0) / 2


@_loss
def mse(a: Array, t: Array) -> Array:
    """The mean of (t - a)² over the outputs."""
    return jnp.mean((t - a) ** 2, axis=0)


@_loss
def binary_cross_entropy(a: Array, t: Array) -> Array:
    """-Σ [t ln σ(a) + (1 - t) ln(1 - σ(a))]: each logit answers its own yes-or-no question."""
    return jnp.sum(jax.nn.softplus(a) - t * a, axis=0)


@_loss
def cross_entropy(a: Array, t: Array) -> Array:
    """-Σ t ln softmax(a), from the logits a. A single logit stands for two classes."""
    if len(a) == 1:
        return binary_cross_entropy.per_example(a, t)
    return -jnp.sum(t * jax.nn.log_softmax(a, axis=0), axis=0)


BY_NAME = {loss.name: loss for loss in (mse, quadratic, cross_entropy, binary_cross_entropy)}


@dataclass(frozen=True)
class _ForEachColumn:
    function: Callable[[Array, Array], Array]

    def __call__(self, a: Array, t: Array) -> Array:
        if a.ndim > 1:
            return jax.vmap(self, in_axes=-1, out_axes=-1)(a, t)
        outside = _IN_OWN_LOSS.set(True)
        try:
            return jnp.mean(self.function(a, t))
        finally:
            _IN_OWN_LOSS.reset(outside)


def as_loss(loss: LossLike) -> Loss:
    """The `Loss` for a name, or for the caller's own `function(outputs, targets)`.

    That function sees one example's two vectors. If it returns a vector, the mean is taken.
    """
    if isinstance(loss, Loss):
        return loss
    if callable(loss):
        return Loss(getattr(loss, "__name__", "custom"), _ForEachColumn(loss))
    return choose("loss", loss, BY_NAME)
