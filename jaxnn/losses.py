"""Losses: the cost of one example's outputs `a` against its targets `t`.

Called on many examples, with the outputs on the last axis, a loss gives their mean.

Examples:
    >>> print(jaxnn.losses.quadratic([[1, 2], [0, 0]], [[1, 0], [0, 0]]))
    1.0
"""

import math
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import logit
from numpy.typing import ArrayLike

from jaxnn import transfer
from jaxnn._checks import choose
from jaxnn._numerics import float_type

_INSIDE_A_LOSS = ContextVar("inside_a_loss", default=False)  # There, a vector is one example.


@dataclass(frozen=True, repr=False)
class Loss:
    """A loss, with all that trainers and studies need to know about it.

    Attributes:
        name: Its name in reports.
        per_example: The cost, from one example's two vectors. If that is a vector, a likelihood
            takes its sum, and any other loss its mean.
        likelihood: It is a negative log-likelihood, up to a constant. Bayesian regularization can
            then use it, and a study leaves its targets unscaled.
        to_squares: For a squared error: from the number of outputs, the factor that makes it eᵀe.
        classifies: The targets are class labels or probabilities.
        target_range: The lowest and the highest target that it is meant for.
        inverse_link: The function that the loss itself applies to the outputs to get the expected
            targets. If a network's last layer ends in it, training leaves it off.
        link: The inverse of that.
        curvature_root: From (a, t), a matrix R with RᵀR = ∂²loss/∂a², for second-order trainers.
            By default it comes from automatic differentiation.

    Examples:
        >>> absolute = jaxnn.Loss("absolute", lambda a, t: jnp.sum(jnp.abs(t - a)), likelihood=True)
        >>> print(absolute([[1, 2]], [[0, 0]]))
        3.0
    """

    name: str
    per_example: Callable[[Array, Array], Array]
    _: KW_ONLY
    likelihood: bool = False
    to_squares: Callable[[int], float] | None = None
    classifies: bool = False
    target_range: tuple[float, float] = (-math.inf, math.inf)
    inverse_link: Callable[[Array], Array] | None = None
    link: Callable[[Array], Array] | None = None
    curvature_root: Callable[[Array, Array], Array] | None = None

    def __call__(self, outputs: ArrayLike, targets: ArrayLike) -> Array:
        """The mean cost, with the outputs on the last axis. The two shapes must be equal."""
        a, t = jnp.asarray(outputs), jnp.asarray(targets)
        if a.shape != t.shape:
            raise ValueError(
                f"outputs has shape {a.shape} but targets has {t.shape}, and {self.name} does "
                "not broadcast. Reshape the targets, or for class labels use jax.nn.one_hot."
            )
        # Only a mean over the outputs is the same for both readings of a vector.
        if a.ndim == 1 and len(a) > 1 and self != mse and not _INSIDE_A_LOSS.get():
            raise ValueError(
                f"{self.name} got vectors of {len(a)}, which could be one example or {len(a)}. "
                "Pass outputs[None] and targets[None] for one example, or outputs[:, None] and "
                "targets[:, None] for one output."
            )
        dtype = float_type(a, t)
        a, t = (jnp.moveaxis(jnp.atleast_1d(v), -1, 0).astype(dtype) for v in (a, t))
        return jnp.mean(self.on_columns(a, t))

    def on_columns(self, a: Array, t: Array) -> Array:
        """The cost of each example, from outputs and targets shaped (outputs, ...)."""
        if a.ndim > 1:
            return jax.vmap(self.on_columns, in_axes=-1, out_axes=-1)(a, t)
        outside = _INSIDE_A_LOSS.set(True)
        try:
            return (jnp.sum if self.likelihood else jnp.mean)(self.per_example(a, t))
        finally:
            _INSIDE_A_LOSS.reset(outside)

    def __reduce__(self) -> tuple[Any, ...]:
        # pickle finds a function by its name, and here the Loss has taken that name.
        built_in = BY_NAME.get(self.name) is self
        return (as_loss, (self.name,)) if built_in else transfer.by_fields(self)

    def __repr__(self) -> str:
        return f"Loss(name={self.name!r})"


LossLike: TypeAlias = str | Callable[[Array, Array], Array]


def _loss(**properties: Any) -> Callable[[Callable[[Array, Array], Array]], Loss]:
    return lambda f: transfer.documented_by(f, Loss(f.__name__, f, **properties))


def _identity(a: Array, t: Array) -> Array:
    return jnp.eye(len(a), dtype=a.dtype)


def _sigmoid_root(a: Array, t: Array) -> Array:
    """∂²loss/∂a² is diagonal, with entries σ(a)·(1 - σ(a))."""
    return jnp.diag(jnp.sqrt(jax.nn.sigmoid(a) * jax.nn.sigmoid(-a)))


def _softmax_root(a: Array, t: Array) -> Array:
    """∂²loss/∂a² = diag(p) - ppᵀ, with p = softmax(a)."""
    if len(a) == 1:
        return _sigmoid_root(a, t)
    p = jax.nn.softmax(a)
    return jnp.sqrt(p)[:, None] * (_identity(a, t) - p[None])


@_loss(
    to_squares=lambda size: size, curvature_root=lambda a, t: (2 / len(a)) ** 0.5 * _identity(a, t)
)
def mse(a: Array, t: Array) -> Array:
    """The mean of (t - a)² over the outputs."""
    return jnp.mean((t - a) ** 2)


@_loss(to_squares=lambda size: 2, curvature_root=_identity)
def quadratic(a: Array, t: Array) -> Array:
    """½‖t - a‖², the quadratic cost of Nielsen's *Neural Networks and Deep Learning*, chapter 1."""
    return jnp.sum((t - a) ** 2) / 2


@_loss(
    likelihood=True,
    classifies=True,
    inverse_link=transfer.softmax,
    link=lambda p: jnp.log(p) if len(p) > 1 else logit(p),
    curvature_root=_softmax_root,
)
def cross_entropy(a: Array, t: Array) -> Array:
    """-Σ t ln softmax(a), from the logits a. A single logit stands for two classes."""
    if len(a) == 1:
        return binary_cross_entropy.per_example(a, t)
    return -jnp.sum(t * jax.nn.log_softmax(a))


@_loss(
    likelihood=True,
    classifies=True,
    inverse_link=transfer.logsig,
    link=logit,
    curvature_root=_sigmoid_root,
)
def binary_cross_entropy(a: Array, t: Array) -> Array:
    """-Σ [t ln σ(a) + (1 - t) ln(1 - σ(a))]: each logit answers its own yes-or-no question."""
    return jnp.sum(jax.nn.softplus(a) - t * a)


BY_NAME = {name: value for name, value in globals().items() if isinstance(value, Loss)}


def as_loss(loss: LossLike) -> Loss:
    """The `Loss` for a name, or for the caller's own `function(outputs, targets)`."""
    if isinstance(loss, Loss):
        return loss
    if callable(loss):
        return Loss(getattr(loss, "__name__", "custom"), loss)
    return choose("loss", loss, BY_NAME)
