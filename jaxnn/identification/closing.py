"""Train simulators by closing the loop in stages.

The loss of a closed loop is rugged, and an open loop's says little about it. So the network first
gets the measured outputs (κ = 1), then less and less of them, and at last only its own (κ = 0).
"""

from typing import NamedTuple

import jax
import numpy as np

from jaxnn._engine.variants import PerMember
from jaxnn._numerics import Params, default_float
from jaxnn.identification.pieces import Pieces
from jaxnn.networks.network import Network
from jaxnn.networks.steering import steered
from jaxnn.trainers._normal_equations import NormalEquations
from jaxnn.trainers.levenberg_marquardt import LevenbergMarquardt
from jaxnn.training import _members
from jaxnn.training.loop import Job
from jaxnn.training.problem import Problem
from jaxnn.training.results import Runs

Stages = tuple[tuple[float, int], ...]
"""κ and the most epochs for each stage."""

GRADUALLY: Stages = ((1.0, 20), (0.2, 10), (0.02, 10), (1e-3, 10), (1e-5, 10), (0.0, 40))
_PATIENCE = 25


class NoiseScaled(LevenbergMarquardt):
    """The penalty is a prior precision: it counts in units of the present mean squared error.

    One value then means the same in every stage, although the errors differ by orders of magnitude.
    """

    def decay(self, equations: NormalEquations, problem: Problem) -> jax.Array:
        return self.penalty * equations.ete / problem.targets


class Members(NamedTuple):
    """Stacked parameters, and for each member its held-out fold and its free-run MSE.

    Attributes:
        errors: On that fold.
        misfits: On the other ticks.
    """

    params: Params
    folds: np.ndarray
    errors: np.ndarray
    misfits: np.ndarray

    def select(self, members: np.ndarray) -> "Members":
        return jax.tree.map(lambda leaf: leaf[members], self)


def train_in_stages(
    net: Network,
    params: Params,
    pieces: Pieces,
    penalties: np.ndarray,
    folds: np.ndarray,
    fold_count: int,
    stages: Stages,
) -> Members:
    """Each member has a penalty and a fold, and keeps the stage that ran best in free run."""
    trainers = [NoiseScaled(float(penalty), tolerance=1e-4) for penalty in penalties]
    net, dtype = steered(net), default_float()
    params = jax.tree.map(lambda leaf: np.asarray(leaf, dtype), params)

    def train(params: Params, kappa: float, epochs: int) -> Runs:
        each = [pieces.problems(net, kappa, fold, fold_count, dtype) for fold in folds]
        jobs = [Job(problem, epochs, None, held_out, _PATIENCE) for problem, held_out in each]
        members, own = _members.Members(net, jax.tree.map(np.array, params)), np.arange(len(folds))
        (runs,) = _members.train_members(members, PerMember(jobs, own), PerMember(trainers, own))
        return runs

    best = Members(params, folds, *np.full((2, len(trainers)), np.inf))
    settled = False
    for kappa, epochs in stages:
        if kappa and settled:
            continue
        runs = train(params if kappa else _better(best, params), kappa, epochs)
        params = jax.device_get(runs.params)
        free = train(params, 0.0, 0) if kappa else runs
        errors = free.validation_loss
        # Once the measurements hardly help, smaller values of κ have nothing to add.
        settled = bool(kappa < 1 and np.mean(errors < 1.2 * runs.validation_loss) > 0.7)
        best = _where(errors < best.errors, Members(params, folds, errors, free.loss), best)
    return best


def _better(best: Members, latest: Params) -> Params:
    """The best stage so far; the latest for members that have always blown up."""
    return _where(np.isfinite(best.errors), best.params, latest)


def _where(members: np.ndarray, first: Params, second: Params) -> Params:
    return jax.tree.map(lambda a, b: np.where(members, a.T, b.T).T, first, second)
