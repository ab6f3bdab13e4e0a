"""The few array operations that every formula shares."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from numbers import Integral
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import sequential_vmap
from jax.typing import ArrayLike

from jaxnn.devices import local_devices

_SMALL_MATRIX = 512

Key: TypeAlias = Array | int
"""A JAX random key, or an integer to make one from."""

Params: TypeAlias = Any
"""A pytree of arrays: the weights and biases of a network."""


def product(a: ArrayLike, b: ArrayLike, axes: Any = 1) -> Array:
    """The matrix product `a @ b`, or any `tensordot`, at full precision.

    By default GPUs and TPUs round float32 factors to 10 or 7 bits, so every product in jaxnn
    goes through this function.
    """
    matrices = axes == 1 and jnp.ndim(a) == jnp.ndim(b) == 2 and jnp.shape(a)[1] == jnp.shape(b)[0]
    platform = local_devices()[0].platform
    if matrices and platform == "gpu" and jnp.size(a) <= _SMALL_MATRIX:
        # A GPU's product would be mostly padding. These fuse with what surrounds them.
        return _multiply_add(jnp.asarray(a), jnp.asarray(b))
    if matrices and platform == "cpu" and jnp.shape(a)[0] == 1 and jnp.shape(b)[1] > 64:
        # At full precision XLA has no fast matrix-vector product, so give it a matrix.
        return jnp.matmul(jnp.tile(a, (2, 1)), b, precision=lax.Precision.HIGHEST)[:1]
    return jnp.tensordot(a, b, axes, precision=lax.Precision.HIGHEST)


def _multiply_add(a: Array, b: Array) -> Array:
    return jnp.sum(a[:, :, None] * b[None], axis=1)


def factorization(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that calls LAPACK, made to take one matrix at a time under `vmap` on a CPU.

    A batched call waits for XLA's thread pool from inside it, so that on JAX 0.10 as many
    simultaneous calls as there are cores wait for ever.
    """
    return functools.partial(
        lax.platform_dependent, cpu=sequential_vmap(function), default=function
    )


def as_column(vector: Any, like: Array) -> Array:
    """Shape `vector` so that it meets every column of `like`, which is (size, ...)."""
    vector = jnp.asarray(vector)
    return vector.reshape(vector.shape + (1,) * (like.ndim - vector.ndim))


def as_index(index: np.ndarray) -> Any:
    """`index` as a slice if it is one: XLA sees through slices, and NumPy does not copy them."""
    adjacent = len(index) == 1 or (len(index) and (index[1:] == index[:-1] + 1).all())
    return slice(int(index[0]), int(index[-1]) + 1) if adjacent else index


def round_up(size: int, bits: int = 3) -> int:
    """To a few significant bits, so that work of similar size shares one compiled program."""
    unit = 1 << max(0, size.bit_length() - bits)
    return -(-size // unit) * unit


def default_float() -> np.dtype[Any]:
    """float32, or float64 where the caller has enabled it."""
    return jax.dtypes.canonicalize_dtype(np.float64)


def float_type(*trees: Any) -> np.dtype[Any]:
    """The floating type in which to compute with all the leaves of `trees`."""
    leaves = jax.tree.leaves(trees)
    if all(isinstance(leaf, np.ndarray) and leaf.dtype == np.float32 for leaf in leaves) and leaves:
        return np.dtype(np.float32)
    return jnp.promote_types(jnp.result_type(float, *leaves), np.float32)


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
    return np.asarray(jax.random.key_data(as_key(key)))


def numpy_generator(key: Key) -> np.random.Generator:
    """A NumPy generator determined by `key`, for draws made on the host."""
    return np.random.default_rng(key_words(key))
