"""Array operations whose quickest form depends on the device or on the sizes."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import sequential_vmap
from jax.scipy.linalg import cho_solve, solve_triangular
from jax.typing import ArrayLike

from jaxnn._engine.devices import TRACING_FOR_LANES, local_devices
from jaxnn._numerics import as_column, as_index

_SMALL_MATRIX = 512
_MOST_SUBTRACTED = 16
_MOST_COMPARED = 32
# A matrix product does this many multiply-adds in the time of one gather and scatter.
_DENSE_ADVANTAGE = 16


def product(a: ArrayLike, b: ArrayLike) -> Array:
    """The matrix product `a @ b` at full precision, where `b` may have further trailing axes.

    By default GPUs and TPUs round float32 factors to 10 or 7 bits, so every product in jaxnn
    goes through this function.
    """
    a, b, platform = jnp.asarray(a), jnp.asarray(b), local_devices()[0].platform
    matrices = a.ndim == b.ndim == 2 and a.shape[1] == b.shape[0] and not TRACING_FOR_LANES.get()
    if matrices and platform == "gpu" and a.size <= _SMALL_MATRIX:
        # A GPU's product would be mostly padding. These fuse with what surrounds them.
        return jnp.sum(a[:, :, None] * b[None], axis=1)
    if matrices and platform == "cpu" and len(a) == 1 and b.shape[1] > 64:
        # At full precision XLA has no fast matrix-vector product, so give it a matrix.
        return jnp.matmul(jnp.tile(a, (2, 1)), b, precision=lax.Precision.HIGHEST)[:1]
    return jnp.tensordot(a, b, 1, precision=lax.Precision.HIGHEST)


def sparse_product(
    values: Array, rows: np.ndarray, columns: np.ndarray, height: int, b: Array
) -> Array:
    """`a @ b`, for a matrix of `height` rows with `values` at sorted `rows` and `columns`."""
    used, column = np.unique(columns, return_inverse=True)
    if 0 < height * len(used) <= _DENSE_ADVANTAGE * len(rows):
        slots = np.full((height, len(used)), len(rows), np.int32)
        slots[rows, column] = np.arange(len(rows))
        return product(jnp.pad(values, (0, 1))[slots], b[as_index(used)])
    terms = as_column(values, b) * b[columns]
    return jax.ops.segment_sum(terms, rows.astype(np.int32), height, indices_are_sorted=True)


def squared_distances(centres: Array, p: Array) -> Array:
    """‖p - c‖² from each of the `centres`, (out, in), to each column of `p`, (in, ...)."""
    if len(p) <= _MOST_SUBTRACTED:
        terms = [(p[i][None] - as_column(centres[:, i], p)) ** 2 for i in range(len(p))]
        return functools.reduce(jnp.add, terms)
    # ‖p‖² - 2c·p + ‖c‖² needs no (out, in, ...) array, but cancels unless it is centred first.
    middle = lax.stop_gradient(centres.mean(axis=0))
    c, p = centres - middle[None], p - as_column(middle, p)
    lengths = as_column(jnp.sum(c**2, axis=1), p) + jnp.sum(p**2, axis=0, keepdims=True)
    return jnp.maximum(lengths - 2 * product(c, p), 0)


def median(values: Array, counted: Array | bool = True) -> Array:
    """The median along the first axis, of the values that are `counted`. NaN ranks last."""
    count = jnp.broadcast_to(counted, values.shape).sum(axis=0)
    known = counted & ~jnp.isnan(values)
    values = jnp.where(known, values, jnp.inf)
    place = as_column(jnp.arange(len(values)), values)
    rank: Any = place
    if len(values) > _MOST_COMPARED:
        values = jnp.sort(values, axis=0)
    else:  # Comparing all pairs is much quicker than XLA's sort.
        rank = sum(
            (v < values) | ((v == values) & (i < place)) for i, v in enumerate(values[:, None])
        )
    low, high = (
        jnp.where(rank == middle[None], values, 0).sum(axis=0)
        for middle in ((count - 1) // 2, count // 2)
    )
    return jnp.where(count // 2 < known.sum(axis=0), (low + high) / 2, jnp.nan)


def _factorization(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that calls LAPACK, made to take one matrix at a time under `vmap` on a CPU.

    A batched call waits for XLA's thread pool from inside it, so that on JAX 0.10 as many
    simultaneous calls as there are cores wait for ever.
    """
    return functools.partial(
        lax.platform_dependent, cpu=sequential_vmap(function), default=function
    )


def _cholesky(matrix: Array) -> Array:
    return lax.linalg.cholesky(matrix, symmetrize_input=False)


@_factorization
def solve(matrix: Array, right: Array) -> Array:
    """A⁻¹b for a symmetric A; NaN unless A is positive definite."""
    return cho_solve((_cholesky(matrix), True), right)


@_factorization
def inverse_diagonal(matrix: Array) -> tuple[Array, Array]:
    """The diagonal of A⁻¹, and ln|A|, for a symmetric, positive definite A."""
    factor = _cholesky(matrix)
    inverse = solve_triangular(factor, jnp.eye(len(factor), dtype=factor.dtype), lower=True)
    return jnp.sum(inverse**2, axis=0), 2 * jnp.log(jnp.diag(factor)).sum()


@_factorization
def positive_root(matrix: Array) -> Array:
    """R with RᵀR = A, for a symmetric A whose negative eigenvalues count as zero."""
    values, vectors = jnp.linalg.eigh(matrix)
    return jnp.sqrt(jnp.maximum(values, 0))[:, None] * vectors.T
