"""Random keys as plain numbers, so that a tree which holds them can live in NumPy arrays."""

from dataclasses import field
from typing import Any

import jax

from jaxnn._struct import STATIC, Struct


class _StoredKey(Struct):
    data: Any
    generator: Any = field(metadata=STATIC)


def store_keys(tree: Any) -> Any:
    """`tree` with each typed key replaced by its data."""

    def store(leaf: Any) -> Any:
        if isinstance(leaf, jax.Array) and jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key):
            return _StoredKey(jax.random.key_data(leaf), jax.random.key_impl(leaf))
        return leaf

    return jax.tree.map(store, tree)


def restore_keys(tree: Any) -> Any:
    """The inverse of `store_keys`."""

    def is_stored(node: Any) -> bool:
        return isinstance(node, _StoredKey)

    def restore(node: Any) -> Any:
        return jax.random.wrap_key_data(node.data, impl=node.generator) if is_stored(node) else node

    return jax.tree.map(restore, tree, is_leaf=is_stored)


def vmap_changes_draws(tree: Any) -> bool:
    """Whether `tree` may hold "rbg" keys, typed or raw, which are four words long.

    Under `vmap`, such keys all draw from the first one.
    """
    leaves = jax.tree.leaves(store_keys(tree))
    return any(leaf.dtype == "uint32" and leaf.shape[-1:] == (4,) for leaf in leaves)
