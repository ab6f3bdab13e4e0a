"""The host's side of training: it feeds the loop chunks of epochs.

Between chunks it shows progress, notices Ctrl-C, and packs the members that still run into fewer
tiles. None of that changes a result, because every decision is the loop's.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxnn.progress import progress_bar
from jaxnn.training import loop
from jaxnn.training.chunk import LONGEST_CHUNK, Outcome, advance_tile
from jaxnn.training.loop import Job
from jaxnn.training.population import Losses, Population
from jaxnn.training.status import Status
from jaxnn.training.tiles import Tiling, assign

_CHUNK_WORK = 1e10  # Multiply-adds in one call: a fraction of a second on a core.
_COMPILE_WORK = 2e10


def drive(population: Population, progress: bool) -> bool:
    """Train, in place, until every member has stopped. Returns whether Ctrl-C cut that short."""
    interrupted = False
    with progress_bar(_epochs_left(population), "epoch", progress) as bar:
        try:
            for each in _rounds(population):
                _run(population, *each, bar)
        except KeyboardInterrupt:
            if last_round := next(_rounds(population), None):
                _run(population, *last_round[:3], 0, bar)  # Only assesses them.
            population.state.status[population.state.running] = Status.INTERRUPTED.code
            interrupted = True
    population.state.status[~np.isfinite(population.details["loss"])] = Status.DIVERGED.code
    return interrupted


def _run(
    population: Population, tiling: Tiling, shared: Job, rows: np.ndarray, chunk: int, bar: Any
) -> None:
    """Take the members `rows` through a chunk of epochs."""
    began, count = population.state.epoch.copy(), len(population)

    def collect(rows: np.ndarray, outcome: Outcome) -> None:
        before = _epochs_left(population, rows)
        population.record(Losses(rows, began[rows], chunk, outcome.history))
        for name, values in outcome.details.items():
            if name not in population.details:
                blank = np.zeros_like(values, shape=(count, *values.shape[1:]))
                population.details.setdefault(name, blank)
            population.details[name][rows] = values
        assign(population.state, rows, outcome.state)
        bar.update(before - _epochs_left(population, rows))

    arguments = shared, np.int32(chunk)
    if tiling.holds(count):
        # Until `adopt` ends, the population is as it was, so Ctrl-C costs at most this chunk.
        before = _epochs_left(population)
        members = population.own_data, population.trainers, population.state
        state, history, details = tiling.call(advance_tile, arguments, members)
        population.adopt(state, Losses(rows, began[rows], chunk, history), details)
        bar.update(before - _epochs_left(population))
    else:
        population.read_losses()
        population.make_room(int(began[rows].max()) + chunk)
        members = population.own_data, population.trainers, population.host_state()
        tiling.run(advance_tile, arguments, members, rows, collect)


def _epochs_left(population: Population, rows: Any = slice(None)) -> int:
    state, limit = population.state, population.job.epochs
    # `state.running` would read every member's status for each tile.
    running = state.status[rows] == Status.RUNNING.code
    return int((limit - state.epoch[rows][running]).sum(dtype=np.int64))


def _rounds(population: Population) -> Iterator[tuple[Tiling, Job, np.ndarray, int]]:
    """While any member runs: the tiles, the job on their devices, those members, and the epochs.

    Chunks are sized by work and not by the clock, so that a repeated call takes the same path.
    """
    job, trainers = population.job, population.trainers
    numbers_each, work_per_sample = trainers.demands(job.problem, job.rows_per_step)
    # Beside the steps, a member needs room for its batch order, its history and a whole loss.
    in_passing = job.problem.rows + 2 * LONGEST_CHUNK
    in_passing += trainers.demands(job.problem, job.problem.rows_at_once)[0]
    work_each = 1 + job.problem.rows * job.problem.ticks * work_per_sample
    stops_early = job.goal is not None or job.patience != loop.NEVER or trainers.full_batch
    # A resumed population starts with the tiles that are compiled already.
    wasted, planned = _COMPILE_WORK, len(population)
    while (rows := np.flatnonzero(population.state.running)).size:
        if wasted >= _COMPILE_WORK:
            tiling, wasted = Tiling.plan(planned, numbers_each, in_passing), 0.0
            shared, tile_work = tiling.share(job), work_each * tiling.size / tiling.speed
            longest = int(min(max(1, _CHUNK_WORK / tile_work), LONGEST_CHUNK))
        done = int(population.state.epoch[rows].min())
        chunk = min(longest, job.epochs - done)
        if stops_early and len(rows) > tiling.size * tiling.threads:
            chunk = min(chunk, max(longest // 16, 8, done // 4))
        yield tiling, shared, rows, chunk
        # A few survivors get smaller tiles once the empty places have cost as much as compiling.
        if 4 * len(rows) <= tiling.size:
            wasted += tile_work * chunk
            planned = max(1, int(population.state.running.sum()))
