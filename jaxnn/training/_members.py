"""Stacked members of one network, and the one way to train them and to evaluate them."""

from collections.abc import Iterator, Sequence
from dataclasses import field
from typing import Any, Self

import jax
import numpy as np
from jax import Array, lax

from jaxnn._engine.choice import choose_engine
from jaxnn._engine.chunk import each_member
from jaxnn._engine.driver import drive, signals_in_use
from jaxnn._engine.population import populate
from jaxnn._engine.tiles import Tiling
from jaxnn._engine.variants import (
    OwnLeaves,
    PerMember,
    own_leaves,
    per_member,
    with_own_leaves,
    with_trainers,
)
from jaxnn._numerics import Params, key_words
from jaxnn._struct import STATIC, Struct
from jaxnn.networks.network import Network, parameter_shapes
from jaxnn.training.loop import Job
from jaxnn.training.problem import Problem
from jaxnn.training.results import Runs
from jaxnn.training.trainer import Trainer

_MOST_ROWS_AT_ONCE = 2**14
_BRIEF_WORK = 1e7  # Multiply-adds that take less time than starting threads.


class Members(Struct):
    """Networks of one kind. Every array has a leading member axis.

    Attributes:
        labels: What tells the members apart, such as their seeds, folds or errors.
        keys: The data of the keys that order their batches; None for key 0.
    """

    net: Network = field(metadata=STATIC)
    params: Params
    labels: dict[str, np.ndarray] = field(default_factory=dict)
    keys: np.ndarray | None = None

    def __len__(self) -> int:
        return len(jax.tree.leaves(self.params)[0])

    def __getitem__(self, index: Any) -> Self:
        """Some of the members; with an integer, one member, without the leading axis."""
        return jax.tree.map(lambda leaf: leaf[index], self)

    @staticmethod
    def joined(parts: Sequence["Members"]) -> "Members":
        """All members of the `parts`, in order."""
        if len(parts) == 1:  # They may be on an accelerator, and stay there.
            return parts[0]
        return jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)

    def after(self, runs: Runs) -> Self:
        """These members with the parameters that their `runs` keep, as NumPy arrays."""
        return self.replace(params=jax.tree.map(np.array, runs._population.state.kept))


def train_members(
    members: Members,
    job: Job | PerMember[Job],
    trainer: Trainer | PerMember[Trainer],
    *,
    checkpoints: Sequence[int] = (),
    progress: bool = False,
) -> Iterator[Runs]:
    """Train the members, whose arrays are used up, and yield their runs at the end.

    On Ctrl-C it yields what was done, and then raises. So `(runs,) = train_members(...)` passes
    Ctrl-C on, and `until_ctrl_c(train_members(...))` keeps the work.

    Args:
        members: Where they start.
        job: If it differs between members, then only in the values of its data.
        trainer: If it differs between members, then only in its settings.
        checkpoints: Also yield after so many epochs. Such runs last until the next are asked for.
        progress: Show a progress bar on long work.
    """
    jobs, trainers = per_member(job, len(members)), per_member(trainer, len(members))
    keys = np.tile(key_words(0), (len(members), 1)) if members.keys is None else members.keys
    population = populate(jobs, trainers, members.params, keys)
    for _ in drive(population, checkpoints, progress):
        yield Runs(population, members.labels)


def compile_ahead(net: Network, job: Job, trainers: PerMember[Trainer]) -> None:
    """Compile the lanes, if any, that `train_members` will need once the weights are drawn."""
    blank = jax.tree.map(
        lambda a: np.zeros((1, *a.shape), job.problem.x.dtype), parameter_shapes(net)
    )
    first = trainers._replace(which=trainers.which[:1])
    one = populate(per_member(job, 1), first, blank, np.zeros((1, 2), np.uint32))
    with_trainers(first, job.problem.x.dtype, lambda t: choose_engine(one, t, len(trainers.which)))


def evaluate_members(
    members: Members, problem: Problem | PerMember[Problem]
) -> tuple[np.ndarray, np.ndarray]:
    """Each member's outputs, shaped like the targets, and its cost."""
    problems, which = per_member(problem, len(members))
    first = problems[0]
    brief = len(members) * first.rows * first.ticks * first.net.parameter_count < _BRIEF_WORK
    tiling = Tiling.plan(len(members), signals_in_use(first, first.rows) // 4 + 1, brief=brief)
    found = tiling.map(_evaluate_tile, first, (own_leaves(problems, which), members.params))
    return jax.tree.map(np.asarray, found)


def _evaluate_tile(shared: Problem, tile: tuple[OwnLeaves, Params]) -> tuple[Array, Array]:
    def one(own: OwnLeaves, params: Params) -> tuple[Array, Array]:
        problem = with_own_leaves(shared, own)
        if problem.net.is_dynamic or problem.rows <= _MOST_ROWS_AT_ONCE:
            outputs = problem.outputs(params).T
        else:
            step = problem.net.step_columns
            outputs = lax.map(lambda x: step(params, (), x)[1], problem.x, batch_size=2**12)
        return outputs, problem.cost_of(outputs.T)

    return each_member(one, *tile)
