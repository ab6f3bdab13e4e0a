"""Types, precision, keys and shapes: the small things that every formula shares."""

import functools
from collections.abc import Hashable
from contextlib import AbstractContextManager
from numbers import Integral
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

Key: TypeAlias = Array | int
"""A JAX random key, or an integer to make one from."""

Params: TypeAlias = Any
"""A pytree of arrays: the weights and biases of a network."""


def ceil_div(a: int, b: int) -> int:
    """a / b, rounded up."""
    return (a + b - 1) // b


def even_size(count: int, most: int) -> int:
    """The size of the fewest equal parts, of at most `most` each, that hold `count` things."""
    return ceil_div(count, ceil_div(count, most))


def as_column(vector: Any, like: Array) -> Array:
    """Shape `vector` so that it meets every column of `like`, which is (size, ...)."""
    vector = jnp.asarray(vector)
    return vector.reshape(vector.shape + (1,) * (like.ndim - vector.ndim))


def as_index(index: np.ndarray) -> Any:
    """`index` as a slice if it is one: XLA sees through slices, and NumPy does not copy them."""
    adjacent = len(index) == 1 or (len(index) and (index[1:] == index[:-1] + 1).all())
    return slice(int(index[0]), int(index[-1]) + 1) if adjacent else index


def default_float() -> np.dtype[Any]:
    """float32, or float64 where the caller has enabled it."""
    return jax.dtypes.canonicalize_dtype(np.float64)


def float_type(*trees: Any) -> np.dtype[Any]:
    """The floating type in which to compute with all the leaves of `trees`."""
    return jnp.promote_types(jnp.result_type(float, *jax.tree.leaves(trees)), np.float32)


def precision_of(tree: Any) -> AbstractContextManager[Any]:
    """A scope with float64 switched on if `tree` holds any, and off if not."""
    return jax.enable_x64(any(leaf.dtype == np.float64 for leaf in jax.tree.leaves(tree)))


def same_structure(first: Any, second: Any) -> bool:
    """Whether two pytrees differ only in their leaves."""
    structure: Any = jax.tree.structure
    return bool(structure(first) == structure(second))


def as_key(key: Key) -> Array:
    """A typed JAX key from an integer, a typed key or a raw `PRNGKey`."""
    if isinstance(key, Integral):
        if not 0 <= int(key) < 2**32:
            raise ValueError(f"An integer key must be from 0 to 2**32 - 1, got {key}.")
        return jax.random.key(np.uint32(key))
    if isinstance(key, jax.Array | np.ndarray):
        if key.shape == () and jnp.issubdtype(key.dtype, jax.dtypes.prng_key):
            return key
        if key.shape == () and jnp.issubdtype(key.dtype, jnp.integer):
            return jax.random.key(key)
        if key.ndim == 1 and key.dtype == np.uint32:
            return jax.random.wrap_key_data(key)
    raise TypeError(
        f"key must be an integer or one JAX key such as jax.random.key(0), got {key!r}."
    )


def key_words(key: Key) -> np.ndarray:
    """The numbers that make up `key`, on the host."""
    if type(key) is int:  # Making a key takes as long as an epoch of a small network.
        return _integer_key_words(key, number_settings()).copy()
    return np.asarray(jax.random.key_data(as_key(key)))


@functools.lru_cache
def _integer_key_words(key: int, settings: Hashable) -> np.ndarray:
    return key_words(as_key(key))


def number_settings() -> Hashable:
    """The settings of JAX that decide the types of arrays and the numbers of keys."""
    config: Any = jax.config
    return config.jax_enable_x64, config.jax_default_prng_impl, config.jax_random_seed_offset


def numpy_generator(key: Key) -> np.random.Generator:
    """A NumPy generator determined by `key`, for draws made on the host."""
    return np.random.default_rng(key_words(key))
