"""The one compiled program of a training call: a chunk of epochs for a tile of members.

It also starts the members that are new and assesses those that stop, because for a small network
a second call would cost more than its arithmetic.
"""

import functools
import operator
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxnn._engine.sharing import each_in_groups
from jaxnn._engine.stored_keys import store_keys, vmap_changes_draws
from jaxnn._engine.variants import OwnLeaves, with_own_leaves
from jaxnn._numerics import Params, number_settings
from jaxnn.training import loop
from jaxnn.training.loop import Job, LoopState
from jaxnn.training.status import Status
from jaxnn.training.trainer import Trainer

LONGEST_CHUNK = 512  # Epochs. The history buffer has this length, whatever the epoch limit.

T = TypeVar("T")
_Carry = tuple[Array, LoopState, dict[str, Array]]


class Chunk(NamedTuple):
    """Every array has a leading member axis.

    Attributes:
        details: For members that have stopped, the "loss" at the parameters that they keep, and
            their trainer's report.
    """

    state: LoopState
    history: dict[str, Array]
    details: dict[str, Array]


@functools.cache
def advance_tile(sharers: int) -> Callable[[Any, Any], Chunk]:
    """`advance_members` under XLA, for tiles in which so many neighbours share their batches."""

    def advance_tile(
        shared: tuple[Job, Array], tile: tuple[OwnLeaves, Trainer, LoopState]
    ) -> Chunk:
        each = functools.partial(each_member, in_turn=vmap_changes_draws(tile[2]))
        in_epoch = functools.partial(each_in_groups, sharers) if sharers > 1 else each
        return advance_members(shared, tile, jnp.any, each, in_epoch)

    return advance_tile


def advance_members(
    shared: tuple[Job, Array],
    members: tuple[OwnLeaves, Trainer, LoopState],
    for_any: Callable[[Array], Array],
    for_each: Callable[..., Any] = operator.call,
    for_each_in_epoch: Callable[..., Any] = operator.call,
) -> Chunk:
    """`loop.advance` with a run-time length, and an exit once all `members` have stopped.

    Args:
        shared: The job, and the most epochs to go through.
        members: What differs between them. In lanes, these are the arrays of one.
        for_any: Whether a flag holds for any of them.
        for_each: Calls a function of one member's arrays for them all.
        for_each_in_epoch: The same, for `loop.one_epoch`.
    """
    (job, epochs), (own_data, trainers, states) = shared, members

    def each(
        function: Callable[[Job, Trainer, LoopState], T], how: Callable[..., T] = for_each
    ) -> Callable[[LoopState], T]:
        def one(own: OwnLeaves, trainer: Trainer, state: LoopState) -> T:
            problem, validation = with_own_leaves((job.problem, job.validation), own)
            return function(job.replace(problem=problem, validation=validation), trainer, state)

        return lambda states: how(one, own_data, trainers, states)

    def unfinished(carry: _Carry) -> Array:
        index, states, _ = carry
        return (index < epochs) & for_any(states.running)

    def body(carry: _Carry) -> _Carry:
        index, states, history = carry
        states, losses = each(loop.one_epoch, for_each_in_epoch)(states)
        return index + 1, states, {k: history[k].at[index].set(v) for k, v in losses.items()}

    states = lax.cond(for_any(states.epoch == 0), each(_start_if_new), lambda same: same, states)
    blank = jnp.full((LONGEST_CHUNK, *states.epoch.shape), jnp.nan, job.problem.x.dtype)
    history = dict.fromkeys(job.history_names, blank)
    _, states, history = lax.while_loop(unfinished, body, (jnp.int32(0), states, history))

    assess = jax.jit(each(_assess))  # Traced once, for its shapes and for the branch.
    unknown = jax.tree.map(jnp.zeros_like, jax.eval_shape(assess, states))
    ended = for_any(~states.running) | (epochs == 0)
    details = lax.cond(ended, assess, lambda _: unknown, states)
    return Chunk(states, {name: values.T for name, values in history.items()}, details)


def new_states(job: Job, params: Params, order_seeds: np.ndarray, trainers: Trainer) -> LoopState:
    """States at epoch 0, whose other entries `advance_members` will fill in."""
    kinds = [(np.shape(leaf), np.result_type(leaf)) for leaf in jax.tree.leaves(job)]
    kinds += [(leaf.shape[1:], leaf.dtype) for leaf in jax.tree.leaves((trainers, params))]
    structure = jax.tree.structure((job, trainers, params))
    shapes = _state_shapes(structure, tuple(kinds), number_settings())
    count = len(order_seeds)
    blank = jax.tree.map(lambda leaf: np.zeros((count, *leaf.shape), leaf.dtype), shapes)
    blank.status[:] = Status.RUNNING.code
    return blank._replace(params=params, order_seed=order_seeds)


@functools.lru_cache(maxsize=64)
def _state_shapes(structure: Any, kinds: tuple[Any, ...], settings: Hashable) -> LoopState:
    leaves = [jax.ShapeDtypeStruct(shape, jax.dtypes.canonicalize_dtype(t)) for shape, t in kinds]
    return jax.eval_shape(lambda each: store_keys(loop.start(*each)), structure.unflatten(leaves))


def each_member(function: Callable[..., T], *members: Any, in_turn: bool = False) -> T:
    """`function(*member)` for each member of a tile: all at once, unless they must go `in_turn`."""
    if in_turn:
        return lax.map(lambda member: function(*member), members)
    if len(jax.tree.leaves(members)[0]) > 1:
        return jax.vmap(function)(*members)
    # Without vmap, a lone member keeps its real branches and loops.
    alone = function(*jax.tree.map(lambda leaf: leaf[0], members))
    return jax.tree.map(lambda leaf: leaf[None], alone)


def _start_if_new(job: Job, trainer: Trainer, state: LoopState) -> LoopState:
    started = loop.start(job, trainer, state.params)._replace(order_seed=state.order_seed)
    return loop.where(state.running & (state.epoch == 0), started, state)


def _assess(job: Job, trainer: Trainer, state: LoopState) -> dict[str, Array]:
    report = trainer.report(state.kept, (state.best or state).trainer_state, job.problem)
    return {"loss": job.problem.evaluate(state.kept), **report}
