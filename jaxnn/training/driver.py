"""The host's side of training: it keeps the members, and feeds the loop chunks of epochs.

Between chunks it shows progress, notices Ctrl-C, and packs the members that still run into fewer
tiles. None of that changes a result, because every decision is the loop's.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jaxnn.numerics import Params, as_index
from jaxnn.progress import progress_bar
from jaxnn.training import hosts, loop
from jaxnn.training.chunk import LONGEST_CHUNK, Outcome, advance_tile, new_states
from jaxnn.training.loop import Job, LoopState
from jaxnn.training.order import order_seed
from jaxnn.training.status import Status
from jaxnn.training.tiles import Tiling, assign
from jaxnn.training.trainer import Trainer

_CHUNK_WORK = 1e10  # Multiply-adds in one call: a fraction of a second on a core.
_COMPILE_WORK = 2e10


@dataclass
class Population:
    """Members in training. Apart from the job, every array has a leading member axis.

    Attributes:
        own_data: Each member's own (problem, validation), shaped like the job's, or None.
        details: The training loss and the trainer's report, for members that have stopped.
    """

    job: Job
    own_data: Any
    trainers: Trainer
    state: LoopState
    history: dict[str, np.ndarray]
    details: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.state.epoch)

    def select(self, rows: Any) -> "Population":
        """A copy of some of the members."""
        parts = self.own_data, self.trainers, self.state, self.history, self.details
        return Population(self.job, *jax.tree.map(lambda leaf: leaf[np.asarray(rows)], parts))

    def reopen(self, job: Job, reasons: list[Status]) -> None:
        """Under new rules, let the members run again that stopped for these reasons."""
        again = np.isin(self.state.status, [reason.code for reason in reasons])
        self.state.status[again & (self.state.epoch < job.epochs)] = Status.RUNNING.code
        self.job = job


def stack_trainers(trainers: list[Trainer], which: np.ndarray, job: Job) -> Trainer:
    """One trainer whose numbers are arrays: member i has those of `trainers[which[i]]`."""
    for trainer in trainers:
        trainer.check(job.problem, job.rows_per_step)
    return jax.tree.map(lambda *values: np.array(values, job.problem.x.dtype)[which], *trainers)


def populate(
    job: Job, trainers: Trainer, params: Params, key_data: np.ndarray, own_data: Any = None
) -> Population:
    """Members before their first epoch. They are trained in the NumPy arrays of `params`."""
    members = len(key_data)
    hosts.require_same(members, (job, own_data, trainers, params, key_data))
    state = new_states(job, trainers, params, order_seed(key_data))
    history = {name: np.empty((members, 0), job.problem.x.dtype) for name in job.history_names}
    return Population(job, own_data, trainers, state, history, {})


def drive(population: Population, progress: bool) -> bool:
    """Train, in place, until every member has stopped. Returns whether Ctrl-C cut that short."""
    job, state, details = population.job, population.state, population.details

    def epochs_left(rows: Any) -> int:
        return int(((job.epochs - state.epoch[rows]) * state.running[rows]).sum(dtype=np.int64))

    def run(tiling: Tiling, shared: Job, rows: np.ndarray, chunk: int) -> None:
        began = state.epoch.copy()
        _make_room(population.history, int(began[rows].max()) + chunk)

        def collect(rows: np.ndarray, outcome: Outcome) -> None:
            before = epochs_left(rows)
            for name, values in outcome.history.items():
                _record(population.history[name], rows, began[rows], values[:, :chunk])
            for name, values in outcome.details.items():
                if name not in details:
                    details.setdefault(
                        name, np.zeros_like(values, shape=(len(began), *values.shape[1:]))
                    )
                details[name][rows] = values
            assign(state, rows, outcome.state)
            bar.update(before - epochs_left(rows))

        members = population.own_data, population.trainers, state
        tiling.run(advance_tile, (shared, np.int32(chunk)), members, rows, collect)

    interrupted = False
    with progress_bar(epochs_left(slice(None)), "epoch", progress) as bar:
        try:
            for each in _rounds(population):
                run(*each)
        except KeyboardInterrupt:
            if last_round := next(_rounds(population), None):
                run(*last_round[:3], chunk=0)  # Only assesses them.
            state.status[state.running], interrupted = Status.INTERRUPTED.code, True
    state.status[~np.isfinite(details["loss"])] = Status.DIVERGED.code
    last = int(state.epoch.max())
    population.history = {name: values[:, :last] for name, values in population.history.items()}
    return interrupted


def _rounds(population: Population) -> Iterator[tuple[Tiling, Job, np.ndarray, int]]:
    """While any member runs: the tiles, the job on their devices, those members, and the epochs.

    Chunks are sized by work and not by the clock, so that a repeated call takes the same path.
    """
    job, trainers, state = population.job, population.trainers, population.state
    numbers_each, work_per_sample = trainers.demands(job.problem, job.rows_per_step)
    work_each = 1 + job.problem.rows * job.problem.ticks * work_per_sample
    stops_early = job.goal is not None or job.patience != loop.NEVER or trainers.full_batch
    # A resumed population starts with the tiles that are compiled already.
    wasted, planned = _COMPILE_WORK, len(population)
    while (rows := np.flatnonzero(state.running)).size:
        if wasted >= _COMPILE_WORK:
            tiling, wasted = Tiling.plan(planned, numbers_each), 0.0
            shared, tile_work = tiling.share(job), work_each * tiling.size / tiling.speed
            longest = int(min(max(1, _CHUNK_WORK / tile_work), LONGEST_CHUNK))
        done = int(state.epoch[rows].min())
        chunk = min(longest, job.epochs - done)
        if stops_early and len(rows) > tiling.size * tiling.threads:
            chunk = min(chunk, max(longest // 16, 8, done // 4))
        yield tiling, shared, rows, chunk
        # A few survivors get smaller tiles once the empty places have cost as much as compiling.
        if 4 * len(rows) <= tiling.size:
            wasted, planned = wasted + tile_work * chunk, max(1, int(state.running.sum()))


def _record(history: np.ndarray, rows: np.ndarray, began: Any, losses: Any) -> None:
    """Write each member's `losses` after the epochs that it had behind it."""
    for first in {began[0], *began[began != began[0]]}:
        alike = as_index(np.flatnonzero(began == first))
        history[as_index(rows[alike]), first : first + losses.shape[1]] = losses[alike]


def _make_room(history: dict[str, np.ndarray], epochs: int) -> None:
    for name, values in history.items():
        if (have := values.shape[1]) < epochs:
            wider = np.full((len(values), max(epochs, have + have // 2)), np.nan, values.dtype)
            wider[:, :have] = values
            history[name] = wider
