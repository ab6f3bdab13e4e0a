"""Transfer functions a = f(n), under their textbook names and their common ones.

Each takes a layer's net input `n`, with the neurons on the last axis. They are those of Hagan
et al., *Neural Network Design*, chapter 2.

Examples:
    >>> print(jaxnn.transfer.hardlims([-2, 0, 2]), jaxnn.transfer.satlin([-2, 0.5, 2]))
    [-1.  1.  1.] [0.  0.5 1. ]
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from numpy.typing import ArrayLike

from jaxnn._checks import choose, positive_number
from jaxnn._numerics import float_type

T = TypeVar("T")


@dataclass(frozen=True)
class Transfer:
    """A transfer function, with all that the rest of jaxnn needs to know about it.

    Attributes:
        hard: Its derivative is zero wherever it exists, so no gradient passes it.
        constants: Further arguments of `function`, such as a Gaussian's width.
        range: Its lowest and highest output; None if that is unknown.
        collective: It acts on the layer as a whole, and not neuron by neuron.
    """

    name: str
    function: Callable[..., Array] = field(repr=False)
    hard: bool = False
    constants: tuple[float, ...] = ()
    range: tuple[float, float] | None = field(default=None, kw_only=True)
    collective: bool = field(default=False, kw_only=True)

    def __call__(self, n: ArrayLike) -> Array:
        n = jnp.asarray(n)
        return self.function(n.astype(float_type(n)), *self.constants)

    def on_columns(self, n: Array) -> Array:
        """f(n) with the neurons on the first axis, as networks hold their signals."""
        f = self.__call__
        for _ in range(n.ndim - 1):
            f = jax.vmap(f, in_axes=-1, out_axes=-1)
        a = f(n)
        if jnp.shape(a) != n.shape:
            raise ValueError(f"The transfer function {self} must return one value per neuron.")
        return a

    def __reduce__(self) -> tuple[Any, ...]:
        # pickle finds a function by its name, and here the Transfer has taken that name.
        if self.is_built_in:
            return built_in, (self.name, *self.constants)
        return by_fields(self)

    @property
    def is_built_in(self) -> bool:
        return self.name in BY_NAME and BY_NAME[self.name].function is self.function

    def __str__(self) -> str:
        return self.name + "".join(f"({constant:g})" for constant in self.constants)


TransferLike: TypeAlias = str | Callable[[Array], Array]


def documented_by(function: Callable[..., Array], wrapper: T) -> T:
    """`wrapper`, whose `help` shows the formula of `function`."""
    vars(wrapper)["__doc__"] = function.__doc__
    return wrapper


def by_fields(instance: object) -> tuple[Any, ...]:
    """`__reduce__` for a dataclass, also with functions that pickle cannot find, as `jnp.exp`."""
    fields = {name: value for name, value in vars(instance).items() if name != "__doc__"}
    names = {k: getattr(value, "__name__", "") for k, value in fields.items()}
    from_jnp = {k: name for k, name in names.items() if name and vars(jnp).get(name) is fields[k]}
    return _from_fields, (type(instance), fields | dict.fromkeys(from_jnp), from_jnp)


def _from_fields(kind: type[T], fields: dict[str, Any], from_jnp: dict[str, str]) -> T:
    return kind(**fields | {field: getattr(jnp, name) for field, name in from_jnp.items()})


def _transfer(
    low: float, high: float, **properties: Any
) -> Callable[[Callable[[Array], Array]], Transfer]:
    return lambda f: documented_by(f, Transfer(f.__name__, f, range=(low, high), **properties))


@_transfer(0, 1, hard=True)
def hardlim(n: Array) -> Array:
    """1 if n ≥ 0, else 0."""
    return (n >= 0).astype(n.dtype)


@_transfer(-1, 1, hard=True)
def hardlims(n: Array) -> Array:
    """1 if n ≥ 0, else -1."""
    return 2 * hardlim(n) - 1


@_transfer(0, 1, hard=True)
def strict_step(n: Array) -> Array:
    """1 if n > 0, else 0: the step of Nielsen's perceptron."""
    return (n > 0).astype(n.dtype)


@_transfer(-math.inf, math.inf)
def purelin(n: Array) -> Array:
    """n."""
    return n


@_transfer(0, 1)
def satlin(n: Array) -> Array:
    """n clipped to [0, 1]."""
    return jnp.clip(n, 0, 1)


@_transfer(-1, 1)
def satlins(n: Array) -> Array:
    """n clipped to [-1, 1]."""
    return jnp.clip(n, -1, 1)


@_transfer(0, 1)
def logsig(n: Array) -> Array:
    """1 / (1 + e⁻ⁿ)."""
    return jax.nn.sigmoid(n)


@_transfer(-1, 1)
def tansig(n: Array) -> Array:
    """tanh n."""
    return jnp.tanh(n)


@_transfer(0, math.inf)
def poslin(n: Array) -> Array:
    """max(0, n)."""
    return jax.nn.relu(n)


@_transfer(0, 1)
def radbas(n: Array) -> Array:
    """exp(-n²)."""
    return jnp.exp(-(n**2))


@_transfer(0, 1, hard=True, collective=True)
def compet(n: Array) -> Array:
    """1 for the neuron with the largest n, else 0. The first wins a tie."""
    return jax.nn.one_hot(jnp.argmax(n, axis=-1), n.shape[-1], dtype=n.dtype)


@_transfer(0, 1, collective=True)
def softmax(n: Array) -> Array:
    """exp(nᵢ) / Σ exp(nⱼ), over the layer."""
    return jax.nn.softmax(n, axis=-1)


def _gaussian(n: Array, sigma: float) -> Array:
    return jnp.exp(-(n**2) / (2 * sigma**2))


def gaussian(sigma: float = 1.0) -> Transfer:
    """The transfer function exp(-n² / (2σ²))."""
    return Transfer(
        "gaussian", _gaussian, constants=(positive_number("sigma", sigma),), range=(0, 1)
    )


step, bipolar_step, perceptron_step = hardlim, hardlims, strict_step
linear, clipped_linear, hard_tanh = purelin, satlin, satlins
sigmoid, tanh, relu, winner_take_all = logsig, tansig, poslin, compet

BY_NAME: dict[str, Transfer] = {
    name: value for name, value in globals().items() if isinstance(value, Transfer)
} | {"gaussian": gaussian()}

_FROM_JAX: dict[Any, Transfer] = {
    jnp.tanh: tansig,
    jax.nn.sigmoid: logsig,
    jax.nn.relu: poslin,
    jax.nn.softmax: softmax,
}


def built_in(name: str, *constants: float) -> Transfer:
    """The transfer function with this name and these constants."""
    return replace(BY_NAME[name], constants=constants)


def as_transfer(transfer: TransferLike) -> Transfer:
    """The `Transfer` for a name, or for the caller's own function of one layer's net input."""
    if isinstance(transfer, Transfer):
        return transfer
    if transfer is gaussian:
        return gaussian()
    if callable(transfer):
        own = Transfer(getattr(transfer, "__name__", "custom"), transfer)
        return _FROM_JAX.get(transfer, own)
    return choose("transfer function", transfer, BY_NAME)
