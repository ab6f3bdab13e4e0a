"""The host's side of training: it feeds the loop chunks of epochs.

Between chunks it shows progress, notices Ctrl-C, and packs the members that still run into fewer
tiles. None of that changes a result, because every decision is the loop's.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxnn._engine import hosts, sharing
from jaxnn._engine.choice import choose_engine
from jaxnn._engine.chunk import LONGEST_CHUNK, Chunk, advance_tile
from jaxnn._engine.population import Losses, Population
from jaxnn._engine.stored_keys import vmap_changes_draws
from jaxnn._engine.tiles import Tiling, assign
from jaxnn._engine.variants import with_trainers
from jaxnn._progress import progress_bar
from jaxnn.networks.network import parameter_shapes
from jaxnn.training import loop
from jaxnn.training.loop import Job
from jaxnn.training.problem import Problem
from jaxnn.training.status import Status
from jaxnn.training.trainer import Trainer

_CHUNK_WORK = 1e10  # Multiply-adds in one call: a fraction of a second on a core.
_COMPILE_WORK = 2e10


class _Round(NamedTuple):
    """A chunk of `epochs` for some `members`, of which so many neighbours are `sharers`."""

    tiling: Tiling
    job_on_devices: Job
    members: np.ndarray
    epochs: int
    sharers: int


def drive(
    population: Population, checkpoints: Sequence[int], progress: bool
) -> Iterator[Population]:
    """Train in place, and yield at each of the `checkpoints` and when every member has stopped.

    On Ctrl-C it yields what was done, and then raises.
    """
    job = population.job
    with progress_bar(_epochs_left(population), "epoch", progress) as bar:

        def train(trainers: Trainer) -> None:
            for each in _rounds(population, trainers):
                _run(population, trainers, each, bar)

        def only_assess(trainers: Trainer) -> None:
            if last_round := next(_rounds(population, trainers), None):
                _run(population, trainers, last_round._replace(epochs=0), bar)

        for limit in [*(epochs for epochs in checkpoints if epochs < job.epochs), job.epochs]:
            if checkpoints:
                population.reopen(job.replace(epochs=limit), [Status.EPOCH_LIMIT])
            try:
                with_trainers(population.trainers, job.problem.x.dtype, train)
            except KeyboardInterrupt:
                with_trainers(population.trainers, job.problem.x.dtype, only_assess)
                population.state.status[population.state.running] = Status.INTERRUPTED.code
                yield _judged(population)
                raise
            yield _judged(population)


def signals_in_use(problem: Problem, rows: int) -> int:
    """Roughly how many numbers one member needs for a gradient on so many rows."""
    shapes = [leaf.shape for leaf in jax.tree.leaves(parameter_shapes(problem.net))]
    signals = problem.net.in_size + sum(shape[0] for shape in shapes if shape) // 2 + 1
    return rows * problem.ticks * signals + problem.net.parameter_count


def _demands(trainer: Trainer, problem: Problem, rows: int) -> tuple[int, int]:
    """Roughly the numbers in use during a step, and its multiply-adds for each sample."""
    size, samples = problem.net.parameter_count, problem.rows * problem.ticks
    if not trainer.full_batch:
        return signals_in_use(problem, rows), 3 * size
    return size * (4 * size + 2 * min(samples, 1024)), size**2 * (samples + 4 * size) // samples


def _judged(population: Population) -> Population:
    """The loss of the last weights is known only now, and may be the first to overflow."""
    population.state.status[~np.isfinite(population.details["loss"])] = Status.DIVERGED.code
    return population


def _run(population: Population, trainers: Trainer, round_: _Round, bar: Any) -> None:
    tiling, shared, members, epochs, sharers = round_
    advance = advance_tile(sharers)
    began, count = np.array(population.state.epoch), len(population)

    def collect(members: np.ndarray, done: Chunk) -> None:
        distinct = np.unique(members)
        before = _epochs_left(population, distinct)
        population.record(Losses(members, began[members], epochs, done.history))
        for name, values in done.details.items():
            if name not in population.details:
                blank = np.zeros_like(values, shape=(count, *values.shape[1:]))
                population.details.setdefault(name, blank)
            population.details[name][members] = values
        assign(population.state, members, done.state)
        bar.update(before - _epochs_left(population, distinct))

    arguments = shared, np.int32(epochs)
    if tiling.holds(count) and sharers == 1:
        # Until `adopt` ends, the population is as it was, so Ctrl-C costs at most this chunk.
        before = _epochs_left(population)
        arrays = population.own_data, trainers, population.state
        state, history, details = tiling.call(advance, arguments, arrays)
        population.adopt(state, Losses(members, began[members], epochs, history), details)
        bar.update(before - _epochs_left(population))
    else:
        population.read_losses()
        population.make_room(int(began[members].max()) + epochs)
        arrays = population.own_data, trainers, population.host_state()
        tiling.run(advance, arguments, arrays, members, collect)


def _epochs_left(population: Population, members: Any = slice(None)) -> int:
    state, limit = population.state, population.job.epochs
    # `state.running` would read every member's status for each tile.
    running = state.status[members] == Status.RUNNING.code
    return int((limit - state.epoch[members][running]).sum(dtype=np.int64))


def _rounds(population: Population, trainers: Trainer) -> Iterator[_Round]:
    """Rounds, for as long as any member runs.

    Chunks are sized by work and not by the clock, so that a repeated call takes the same path.
    """
    job, trainer = population.job, population.trainers.variants[0]
    numbers_each, work_per_sample = _demands(trainer, job.problem, job.rows_per_step)
    # Beside the steps, a member needs room for its batch order, its history and a whole loss.
    in_passing = job.problem.rows + 2 * LONGEST_CHUNK
    in_passing += _demands(trainer, job.problem, job.problem.rows_at_once)[0]
    work_each = 1 + job.problem.rows * job.problem.ticks * work_per_sample
    stops_early = job.goal is not None or job.patience != loop.NEVER or trainer.full_batch
    lanes, population.engine = choose_engine(population, trainers, len(population))
    tiling: Tiling
    # A resumed population starts with the tiles that are compiled already.
    wasted, planned = _COMPILE_WORK, np.arange(len(population))
    while (members := np.flatnonzero(population.state.running)).size:
        if lanes:
            tiling, shared, sharers = lanes.resized(len(members)), job, 1
        elif wasted >= _COMPILE_WORK:
            tiling = Tiling.plan(len(planned), numbers_each, in_passing)
            sharers = _sharers(population, tiling, planned)
            tiling = replace(tiling, size=tiling.size - tiling.size % sharers)
            shared, wasted = tiling.share(job), 0.0
        tile_work, running = work_each * tiling.size / tiling.speed, len(members)
        longest = hosts.least(int(min(max(1, _CHUNK_WORK / tile_work), LONGEST_CHUNK)))
        done = int(population.state.epoch[members].min())
        epochs = min(longest, job.epochs - done)
        if stops_early and running > hosts.least(tiling.size * tiling.threads):
            epochs = min(epochs, max(longest // 16, 8, done // 4))
        if sharers > 1:
            members = sharing.in_groups(sharing.alike(population.state, members), sharers)
        yield _Round(tiling, shared, members, epochs, sharers)
        # Survivors get new tiles once the empty places have cost as much as compiling.
        if 4 * running <= tiling.size or 2 * running <= len(members):
            wasted += max(tile_work, work_each * (len(members) - running)) * epochs
            planned = np.flatnonzero(population.state.running)


def _sharers(population: Population, tiling: Tiling, members: np.ndarray) -> int:
    """How many members of a tile can share each batch."""
    job, state = population.job, population.state
    one_cpu = tiling.speed == jax.process_count() == 1 and not tiling.holds(len(population))
    same_data = not jax.tree.leaves(population.own_data)
    if (
        one_cpu
        and same_data
        and job.rows_per_step < job.problem.rows
        and not vmap_changes_draws(state)
    ):
        return sharing.group_size(sharing.alike(state, members), tiling.size)
    return 1
