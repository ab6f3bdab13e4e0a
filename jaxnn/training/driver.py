"""The host's side of training: it keeps the members, and feeds the loop chunks of epochs.

Between chunks it shows progress, notices Ctrl-C, and packs the members that still run into fewer
tiles. None of that changes a result, because every decision is the loop's.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxnn.numerics import Params
from jaxnn.progress import progress_bar
from jaxnn.training import loop
from jaxnn.training.loop import Job, LoopState
from jaxnn.training.status import Status
from jaxnn.training.tiles import Tiling, assign
from jaxnn.training.trainer import Trainer

_LONGEST_CHUNK = 512  # Epochs. The history buffer has this length, whatever the epoch limit.
_CHUNK_WORK = 1e10  # Multiply-adds in one call: a fraction of a second on a core.
_COMPILE_WORK = 2e10


@dataclass
class Population:
    """Members in training. Apart from the job, every array has a leading member axis.

    Attributes:
        own_data: Each member's own (problem, validation), shaped like the job's, or None.
    """

    job: Job
    own_data: Any
    trainers: Trainer
    state: LoopState
    history: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.state.epoch)

    def select(self, rows: Any) -> "Population":
        """A copy of some of the members."""
        parts = self.own_data, self.trainers, self.state, self.history
        return Population(self.job, *jax.tree.map(lambda leaf: leaf[np.asarray(rows)], parts))


def stack_trainers(trainers: list[Trainer], which: np.ndarray, job: Job) -> Trainer:
    """One trainer whose numbers are arrays: member i has those of `trainers[which[i]]`."""
    for trainer in trainers:
        trainer.check(job.problem, job.rows_per_step)
    return jax.tree.map(lambda *values: np.array(values, job.problem.x.dtype)[which], *trainers)


def plan_tiles(job: Job, trainers: Trainer, members: int) -> Tiling:
    """The tiles that suit this job on this hardware."""
    return Tiling.plan(members, trainers.demands(job.problem, job.rows_per_step)[0])


def populate(
    job: Job, trainers: Trainer, params: Params, key_data: np.ndarray, own_data: Any = None
) -> Population:
    """Members before their first epoch."""
    members = len(key_data)
    tiling = plan_tiles(job, trainers, members)
    state = tiling.map(_start, job, (own_data, trainers, params, key_data))
    history = {name: np.empty((members, 0), job.problem.x.dtype) for name in job.history_names}
    return Population(job, own_data, trainers, state, history)


def drive(population: Population, progress: bool) -> bool:
    """Train, in place, until every member has stopped. Returns whether Ctrl-C cut that short."""
    job, state, interrupted = population.job, population.state, False

    def epochs_left(rows: Any) -> int:
        return int(np.sum((job.epochs - state.epoch[rows]) * state.running[rows], dtype=np.int64))

    def collect(chunk: int, rows: np.ndarray, result: tuple[LoopState, dict[str, Any]]) -> None:
        before, columns = epochs_left(rows), state.epoch[rows, None] + np.arange(chunk)
        for name, values in result[1].items():
            population.history[name][rows[:, None], columns] = values[:, :chunk]
        assign(state, rows, result[0])
        bar.update(before - epochs_left(rows))

    members = population.own_data, population.trainers, state
    with progress_bar(epochs_left(slice(None)), "epoch", progress) as bar:
        try:
            for tiling, shared, rows, chunk in _rounds(population):
                _make_room(population.history, int(state.epoch[rows].max()) + chunk)
                store = functools.partial(collect, chunk)
                tiling.run(_advance, (shared, np.int32(chunk)), members, rows, store)
        except KeyboardInterrupt:
            state.status[state.running], interrupted = Status.INTERRUPTED.code, True
    last = int(state.epoch.max())
    population.history = {name: values[:, :last] for name, values in population.history.items()}
    return interrupted


def _rounds(population: Population) -> Iterator[tuple[Tiling, Job, np.ndarray, int]]:
    """While any member runs: the tiles, the job on their devices, those members, and the epochs.

    Chunks are sized by work and not by the clock, so that a repeated call takes the same path.
    """
    job, trainers, state = population.job, population.trainers, population.state
    work_each = 1 + job.problem.rows * job.problem.ticks * trainers.demands(job.problem, 1)[1]
    stops_early = job.goal is not None or job.patience != loop.NEVER or trainers.full_batch
    wasted = _COMPILE_WORK
    while (rows := np.flatnonzero(state.running)).size:
        if wasted >= _COMPILE_WORK:
            tiling, wasted = plan_tiles(job, trainers, len(rows)), 0.0
            shared, tile_work = tiling.share(job), work_each * tiling.size / tiling.speed
            longest = int(np.clip(_CHUNK_WORK / tile_work, 1, _LONGEST_CHUNK))
        done = int(state.epoch[rows].min())
        chunk = min(longest, job.epochs - done)
        if stops_early and len(rows) > tiling.size * tiling.threads:
            chunk = min(chunk, max(longest // 16, 8, done // 4))
        yield tiling, shared, rows, chunk
        # A few survivors get smaller tiles once the empty places have cost as much as compiling.
        if 4 * len(rows) <= tiling.size:
            wasted += tile_work * chunk


def assess(population: Population) -> dict[str, np.ndarray]:
    """Each member's training loss at the parameters that it keeps, and its trainer's report."""
    job, trainers, state = population.job, population.trainers, population.state
    members = population.own_data, trainers, state.kept, state.trainer_state
    details = plan_tiles(job, trainers, len(population)).map(_assess, job, members)
    state.status[~np.isfinite(details["loss"])] = Status.DIVERGED.code
    return details


def _make_room(history: dict[str, np.ndarray], epochs: int) -> None:
    for name, values in history.items():
        if (have := values.shape[1]) < epochs:
            extra = max(epochs - have, have // 2)
            history[name] = np.pad(values, [(0, 0), (0, extra)], constant_values=np.nan)


def _each_member(function: Any, job: Job, own_data: Any, *members: Any) -> Any:
    """`function(job, *member)` for each member of a tile."""

    def one(own_data: Any, *member: Any) -> Any:
        problem, validation = own_data or (job.problem, job.validation)
        return function(job.replace(problem=problem, validation=validation), *member)

    if len(jax.tree.leaves(members)[0]) > 1:
        return jax.vmap(one)(own_data, *members)
    # Without vmap, a lone member keeps its real branches and loops.
    alone = one(*jax.tree.map(lambda leaf: leaf[0], (own_data, *members)))
    return jax.tree.map(lambda leaf: leaf[None], alone)


def _start(job: Job, tile: tuple[Any, Trainer, Params, Array]) -> LoopState:
    *members, key_data = tile
    return _each_member(loop.start, job, *members, jax.random.wrap_key_data(key_data))


def _advance(
    shared: tuple[Job, Array], tile: tuple[Any, Trainer, LoopState]
) -> tuple[LoopState, dict[str, Array]]:
    """`loop.advance` for a tile, with a run-time length, and an exit once all have stopped."""
    (job, epochs), (own_data, trainers, states) = shared, tile

    def unfinished(carry: Any) -> Array:
        index, states, _ = carry
        return (index < epochs) & states.running.any()

    def body(carry: Any) -> Any:
        index, states, history = carry
        states, losses = _each_member(loop.one_epoch, job, own_data, trainers, states)
        return index + 1, states, {k: history[k].at[index].set(v) for k, v in losses.items()}

    blank = jnp.full((_LONGEST_CHUNK, len(states.epoch)), jnp.nan, job.problem.x.dtype)
    history = dict.fromkeys(job.history_names, blank)
    _, states, history = lax.while_loop(unfinished, body, (0, states, history))
    return states, {name: values.T for name, values in history.items()}


def _assess(job: Job, tile: tuple[Any, Trainer, Params, Any]) -> dict[str, Array]:
    def one(job: Job, trainer: Trainer, params: Params, state: Any) -> dict[str, Array]:
        return {"loss": job.problem.evaluate(params), **trainer.report(params, state, job.problem)}

    return _each_member(one, job, *tile)
