"""What an initializer is, what it may know about a layer, and what it may claim of its draws."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from numbers import Number
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxnn._numerics import Key, as_key, default_float
from jaxnn._struct import STATIC, Fields, Struct
from jaxnn.transfer import Transfer, purelin


@dataclass(frozen=True)
class Layer:
    """The layer whose weights are to be drawn.

    Attributes:
        recurrent: The weights lie on a feedback path.
    """

    in_size: int
    out_size: int
    transfer: Transfer = purelin
    recurrent: bool = False


@dataclass(frozen=True)
class Claims:
    """What an initializer declares about its draws. None declares nothing."""

    bounds: tuple[float, float] | None = None
    mean: float | None = None
    variance: float | None = None


ALL_ZERO = Claims((0, 0), mean=0, variance=0)


class Initializer(Struct):
    """A rule for a layer's starting weights and biases. Subclasses write `draw`.

    The numbers of a built-in rule are pytree leaves, so one compiled program serves every scale
    of a family. In a subclass of your own only arrays are, so `draw` may branch on other fields.

    Attributes:
        inputs: The training inputs as they reach the layer, one row each, or None.
        hidden: The layer feeds another layer. Networks keep both up to date on the way down.

    Examples:
        >>> class Identity(jaxnn.initializers.Initializer):
        ...     def draw(self, key, layer):
        ...         return jnp.eye(layer.out_size, layer.in_size), jnp.zeros(layer.out_size)
        >>> print(jaxnn.Dense(2, 1).init(0, Identity())["weight"])
        [[1. 0.]]
    """

    inputs: Any = field(default=None, kw_only=True, repr=False)
    hidden: bool = field(default=False, kw_only=True, repr=False, metadata=STATIC)

    uses_inputs: ClassVar[bool] = False
    """Whether `draw` reads `inputs`. If not, nobody spends time on computing them."""

    @property
    def name(self) -> str:
        """A short label for tables."""
        return type(self).__name__

    @property
    def formula(self) -> str:
        """The rule in one line, for a layer with n inputs and m units."""
        return ""

    @property
    def source(self) -> str:
        """Where the rule was published."""
        return ""

    @property
    def call(self) -> str:
        """The call in `jaxnn.initializers` that builds it; empty for one of your own."""
        return ""

    @property
    def is_built_in(self) -> bool:
        """Whether it runs nothing but the rules of this package."""
        inner = (part for part in vars(self).values() if isinstance(part, Initializer))
        return self._traces_numbers() and all(part.is_built_in for part in inner)

    def draw(self, key: Array, layer: Layer) -> tuple[Array, Array]:
        """The weights, (out, in), and the biases, (out,)."""
        raise NotImplementedError(f"{type(self).__name__} must define draw(key, layer).")

    def weight_claims(self, layer: Layer) -> Claims:
        """What holds for the weights of this layer."""
        return Claims()

    def bias_claims(self, layer: Layer) -> Claims:
        """What holds for the biases of this layer."""
        return Claims()

    def seeing(self, inputs: Any) -> Self:
        """This initializer with the training inputs, (rows, in), if it has a use for them."""
        return self.replace(inputs=inputs) if self.uses_inputs else self

    def replace(self, **changes: Any) -> Self:
        if changes.keys() <= {"inputs", "hidden"}:  # Networks set these, while the rest is traced.
            return self._unchecked(self.__getstate__() | changes)
        return super().replace(**changes)

    @classmethod
    def _traces_numbers(cls) -> bool:
        return cls.__module__.startswith("jaxnn.initializers.")

    def _split(self) -> tuple[Fields, Fields]:
        subtrees, static = super()._split()
        return subtrees if self._traces_numbers() else _map_values(_Constant.wrap, subtrees), static

    @classmethod
    def _join(cls, subtrees: Fields, static: Fields) -> Self:
        return super()._join(_map_values(_Constant.unwrap, subtrees), static)

    def __str__(self) -> str:
        return ": ".join(filter(None, [self.name, self.formula]))


class ShapeInitializer(Initializer):
    """An initializer that needs only a shape. It can be called like JAX's, and so serves in Flax.

    Subclasses write `weights`, and `biases` unless those are zero.
    """

    def weights(self, key: Array, shape: tuple[int, ...], dtype: Any) -> Array:
        """A draw in JAX's layout, (in, out)."""
        raise NotImplementedError(f"{type(self).__name__} must define weights(key, shape, dtype).")

    def biases(self, key: Array, shape: tuple[int, ...], dtype: Any) -> Array:
        """A draw of shape (out,)."""
        return jnp.zeros(shape, dtype)

    def __call__(self, key: Key, shape: tuple[int, ...], dtype: Any = None) -> Array:
        return self.weights(as_key(key), tuple(shape), dtype or default_float())

    def draw(self, key: Array, layer: Layer) -> tuple[Array, Array]:
        weight_key, bias_key = jax.random.split(key)
        # JAX reads the fans from (in, out), and the textbooks store W as (out, in).
        weight = self.weights(weight_key, (layer.in_size, layer.out_size), default_float()).T
        return weight, self.biases(bias_key, (layer.out_size,), default_float())


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Constant:
    """A field's value that is compiled in."""

    value: object
    kind: type  # 1, 1.0 and True are equal, but do not compute alike.

    @staticmethod
    def wrap(leaf: object) -> object:
        plain = isinstance(leaf, Number | str | Enum | np.generic) or callable(leaf)
        return _Constant(leaf, type(leaf)) if plain and not isinstance(leaf, Struct) else leaf

    @staticmethod
    def unwrap(leaf: object) -> object:
        return leaf.value if isinstance(leaf, _Constant) else leaf


def _map_values(function: Callable[[object], object], fields: Fields) -> Fields:
    def is_whole(node: object) -> bool:
        return isinstance(node, Struct | _Constant)

    return {name: jax.tree.map(function, tree, is_leaf=is_whole) for name, tree in fields.items()}
