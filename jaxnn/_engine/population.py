"""The state of a population in training, and its history."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxnn._engine import hosts
from jaxnn._engine.chunk import new_states
from jaxnn._engine.shuffle import order_seed
from jaxnn._engine.variants import OwnLeaves, PerMember, own_leaves, with_trainers
from jaxnn._numerics import Params, as_index
from jaxnn.training.engine import Engine
from jaxnn.training.loop import Job, LoopState
from jaxnn.training.status import Status
from jaxnn.training.trainer import Trainer


class Losses(NamedTuple):
    """The losses of some `members` during a chunk of `epochs`, and when each `began` it."""

    members: np.ndarray
    began: np.ndarray
    epochs: int
    values: dict[str, Any]


@dataclass
class Population:
    """Apart from the job, every array has a leading member axis.

    Copying from an accelerator can take longer than training on it. So a population that fits one
    leaves its weights, its trainers' state and its latest losses there until they are asked for.

    Attributes:
        own_data: The arrays of the job's (problem, validation) that differ between members.
        details: The training loss and the trainer's report, for members that have stopped.
        unread: Losses that are not yet in `history`.
        engine: What ran the latest epochs.
    """

    job: Job
    own_data: OwnLeaves
    trainers: PerMember[Trainer]
    state: LoopState
    history: dict[str, np.ndarray]
    details: dict[str, np.ndarray]
    unread: Losses | None = None
    engine: Engine | None = None

    def __len__(self) -> int:
        return len(self.state.epoch)

    def __getstate__(self) -> dict[str, Any]:
        # A pickled JAX array would come back in float32 wherever float64 is switched off.
        self.host_state()
        self.read_losses()
        return vars(self)

    def host_state(self) -> LoopState:
        """`state`, all in NumPy arrays."""
        self.state = jax.tree.map(_writable, self.state)
        return self.state

    def whole_history(self) -> dict[str, np.ndarray]:
        """`history`, up to the last epoch that any member has reached."""
        self.read_losses()
        return {name: values[:, : self.state.epoch.max()] for name, values in self.history.items()}

    def select(self, members: np.ndarray) -> "Population":
        """A copy of some of the members."""
        parts = self.own_data, self.host_state(), self.whole_history(), self.details
        own_data, state, history, details = jax.tree.map(lambda leaf: leaf[members], parts)
        trainers = self.trainers._replace(which=self.trainers.which[members])
        return Population(self.job, own_data, trainers, state, history, details, engine=self.engine)

    def reopen(self, job: Job, reasons: list[Status]) -> None:
        """Under new rules, let the members run again that stopped for these reasons."""
        again = np.isin(self.state.status, [reason.code for reason in reasons])
        self.state.status[again & (self.state.epoch < job.epochs)] = Status.RUNNING.code
        self.job = job

    def adopt(self, state: LoopState, losses: Losses, details: dict[str, Any]) -> None:
        """Take over the outcome for all members, fetching only what has one number for each."""
        self.read_losses()  # Those of the chunk before.
        leaves, structure = jax.tree.flatten(state)
        few, details = jax.device_get(([a if a.ndim == 1 else None for a in leaves], details))
        leaves = [a if b is None else b.copy() for a, b in zip(leaves, few, strict=True)]
        state, details = jax.tree.unflatten(structure, leaves), jax.tree.map(np.array, details)
        vars(self).update(state=state, unread=losses, details=details)  # At once, despite Ctrl-C.

    def read_losses(self) -> None:
        """Bring `history` up to date."""
        if losses := self.unread:
            self.make_room(int(losses.began.max()) + losses.epochs)
            members = as_index(losses.members)
            values = {
                k: np.asarray(v[:, : losses.epochs])[members] for k, v in losses.values.items()
            }
            self.record(losses._replace(values=values))
            self.unread = None

    def make_room(self, epochs: int) -> None:
        """Widen `history` to at least so many epochs."""
        for name, values in self.history.items():
            if (have := values.shape[1]) < epochs:
                wider = np.full((len(self), max(epochs, have + have // 2)), np.nan, values.dtype)
                wider[:, :have] = values
                self.history[name] = wider

    def record(self, losses: Losses) -> None:
        """Write each member's losses after the epochs that it had behind it."""
        members, began, epochs, _ = losses
        for first in {began[0], *began[began != began[0]].tolist()}:
            alike = as_index(np.flatnonzero(began == first))
            place = as_index(members[alike]), slice(first, first + epochs)
            for name, values in losses.values.items():
                self.history[name][place] = values[alike, :epochs]


def populate(
    jobs: PerMember[Job], trainers: PerMember[Trainer], params: Params, key_data: np.ndarray
) -> Population:
    """Members before their first epoch. NumPy arrays among the `params` are trained in place."""
    job, members = jobs.variants[0], len(key_data)
    own_data = own_leaves([(each.problem, each.validation) for each in jobs.variants], jobs.which)
    for trainer in trainers.variants:
        trainer.check(job.problem, job.rows_per_step)

    def start(stacked: Trainer) -> LoopState:
        hosts.require_same(members, (job, own_data, stacked, params, key_data))
        return new_states(job, params, order_seed(key_data), stacked)

    state = with_trainers(trainers, job.problem.x.dtype, start)
    history = {name: np.empty((members, 0), job.problem.x.dtype) for name in job.history_names}
    return Population(job, own_data, trainers, state, history, {})


def _writable(leaf: Any) -> np.ndarray:
    return leaf if isinstance(leaf, np.ndarray) else np.array(leaf)
