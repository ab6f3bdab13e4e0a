"""Train simulators by closing the loop in stages.

The loss of a closed loop is rugged, and an open loop's says little about it. So the network first
gets the measured outputs (κ = 1), then less and less of them, and at last only its own (κ = 0).
"""

from collections.abc import Callable

import jax
import numpy as np

from jaxnn._engine.variants import PerMember
from jaxnn._numerics import default_float
from jaxnn.identification import _policy as policy
from jaxnn.identification._pieces import Pieces
from jaxnn.networks._simulator import steered
from jaxnn.trainers._normal_equations import NormalEquations
from jaxnn.trainers.levenberg_marquardt import LevenbergMarquardt
from jaxnn.training._members import Members, train_members
from jaxnn.training.loop import Job
from jaxnn.training.problem import Problem
from jaxnn.training.results import Runs

Watcher = Callable[[Members, Pieces], None]
"""It is shown the members after each stage, with the pieces that gave their errors."""


class NoiseScaled(LevenbergMarquardt):
    """The penalty is a prior precision: it counts in units of the present mean squared error.

    One value then means the same in every stage, although the errors differ by orders of magnitude.
    """

    def decay(self, equations: NormalEquations, problem: Problem) -> jax.Array:
        return self.penalty * equations.ete / problem.targets


def train_in_stages(
    members: Members,
    pieces: Pieces,
    stages: policy.Stages,
    watch: Watcher,
    fold_count: int = policy.FOLDS,
) -> Members:
    """Members labelled with a "penalty" and a "fold", each as it was after its best stage.

    They gain their free-run MSE as labels: "error" on that fold, and "misfit" on the other ticks.
    """
    net, own = steered(members.net), np.arange(len(members))
    trainers = [
        NoiseScaled(float(p), tolerance=policy.TOLERANCE) for p in members.labels["penalty"]
    ]

    def train(start: Members, kappa: float, epochs: int) -> Runs:
        pairs = pieces.problems(net, kappa, members.labels["fold"], fold_count)
        jobs = [Job(problem, epochs, None, held, policy.PATIENCE) for problem, held in pairs]
        copy = Members(net, jax.tree.map(lambda a: np.array(a, default_float()), start.params))
        (runs,) = train_members(copy, PerMember(jobs, own), PerMember(trainers, own))
        return runs

    def scored(members: Members, error: np.ndarray, misfit: np.ndarray) -> Members:
        return members.replace(labels=members.labels | {"error": error, "misfit": misfit})

    best = latest = scored(members, *np.full((2, len(members)), np.inf))
    settled = False
    for kappa, epochs in stages:
        if kappa and settled:
            continue
        # The last stage starts from the best so far, unless that member has always blown up.
        start = latest if kappa else _where(np.isfinite(best.labels["error"]), best, latest)
        runs = train(start, kappa, epochs)
        latest = latest.after(runs)
        # Unlike `evaluate_members`, a run of no epochs needs no program of its own.
        free = train(latest, 0.0, 0) if kappa else runs
        latest = scored(latest, free.validation_loss, free.loss)
        unaided = free.validation_loss < policy.SETTLED_RATIO * runs.validation_loss
        settled = bool(kappa < 1 and unaided.mean() > policy.SETTLED_SHARE)
        best = _where(latest.labels["error"] < best.labels["error"], latest, best)
        watch(best, pieces)
    return best


def _where(chosen: np.ndarray, first: Members, second: Members) -> Members:
    return jax.tree.map(lambda a, b: np.where(chosen, a.T, b.T).T, first, second)
