"""Under XLA, members that go through the rows in one order share each batch.

The batch is gathered once for them, and their first layers form one large product. Such are the
arms and rates of one seed.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxnn._engine.variants import OwnLeaves
from jaxnn.training.loop import LoopState
from jaxnn.training.trainer import Trainer


def alike(state: LoopState, members: np.ndarray) -> list[np.ndarray]:
    """The `members`, in classes that will draw the same order."""
    keys = state.order_seed[members].astype(np.int64) << 31 | state.epoch[members]
    order = np.argsort(keys, kind="stable")
    return np.split(members[order], 1 + np.flatnonzero(np.diff(keys[order])))


def group_size(classes: list[np.ndarray], most: int) -> int:
    """The largest that divides every class."""
    common = np.gcd.reduce([len(each) for each in classes])
    return next(size for size in range(most, 0, -1) if common % size == 0)


def in_groups(classes: list[np.ndarray], size: int) -> np.ndarray:
    """Class after class, with members repeated to fill a last group."""
    return np.concatenate([np.resize(each, len(each) + -len(each) % size) for each in classes])


def each_in_groups(
    size: int, one_epoch: Callable[..., Any], own: OwnLeaves, trainers: Trainer, states: LoopState
) -> Any:
    """`vmap(one_epoch)`, where those of each `size` neighbours that still run are alike."""

    def group(trainers: Trainer, states: LoopState) -> Any:
        epoch = jnp.where(states.running, states.epoch, 0).max()
        shared = states._replace(epoch=epoch, order_seed=states.order_seed[0])
        axes = LoopState(*(None if a in ("epoch", "order_seed") else 0 for a in states._fields))  # type: ignore[arg-type]
        after, losses = jax.vmap(functools.partial(one_epoch, own), (0, axes))(trainers, shared)
        return after._replace(epoch=jnp.where(states.running, after.epoch, states.epoch)), losses

    count = len(states.epoch)
    if count == size:
        return group(trainers, states)
    grouped = jax.tree.map(
        lambda a: a.reshape(count // size, size, *a.shape[1:]), (trainers, states)
    )
    return jax.tree.map(lambda a: a.reshape(count, *a.shape[2:]), jax.vmap(group)(*grouped))
