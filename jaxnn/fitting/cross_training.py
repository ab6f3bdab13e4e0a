"""Train one candidate on every fold."""

import dataclasses
import functools
import math
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxnn._engine.variants import PerMember
from jaxnn._numerics import Key, Params
from jaxnn.fitting.candidates import Candidate
from jaxnn.fitting.stacking import calibrated_loss
from jaxnn.initializers.lookup import InitializerLike, as_initializer
from jaxnn.models._rows import map_rows
from jaxnn.networks.layers import short_name
from jaxnn.networks.network import Network
from jaxnn.training._draws import draw_members
from jaxnn.training._members import train_members
from jaxnn.training.loop import Job
from jaxnn.training.problem import Problem
from jaxnn.training.results import Runs
from jaxnn.training.status import Status

_CHECKPOINTS = (0.01, 0.025, 0.05, 0.1, 0.17, 0.27, 0.42, 0.65, 1)  # Shares of the epochs.
_LATEST_FIRST_CHECKPOINT = 6
_WORTH_STOPPING_EARLY = 1.01
_WORTH_GOING_ON = 0.995


@dataclass(frozen=True)
class Trained:
    """A candidate's members.

    Attributes:
        params: Their parameters, stacked.
        ends: How many stopped for each reason.
        account: What was trained and why it stopped, in words.
    """

    net: Network
    params: Params
    ends: Counter[Status]
    interrupted: bool
    account: str

    def member(self, index: int) -> Params:
        return jax.tree.map(lambda leaf: leaf[index], self.params)

    def held_out_outputs(self, inputs: list[np.ndarray]) -> np.ndarray:
        """For each fold's `inputs` in turn, the mean output of the members that held them out."""

        def mean_output(fold: int, x: np.ndarray) -> np.ndarray:
            members = range(fold, self.ends.total(), len(inputs))
            networks = (functools.partial(self.net.apply, self.member(i)) for i in members)
            return np.mean([map_rows(network, x) for network in networks], axis=0)

        return np.concatenate([mean_output(fold, x) for fold, x in enumerate(inputs)])


class _Checkpoint(NamedTuple):
    """The validation `loss` decides whether to go on, and the `score` which one to keep."""

    trained: Trained
    loss: float
    score: float


def cross_train(
    candidate: Candidate,
    splits: list[tuple[Problem, Problem | None]],
    members: int,
    initializer: InitializerLike,
    key: Key,
    progress: bool,
) -> Trained:
    """Member i trains on fold i, and all stop at the checkpoint that validates best.

    Stopping each at its own best epoch would fit its few held-out rows, and they could no longer
    tell its error. A single large fold has no such trouble.
    """
    data: Any = [
        tuple(part and part.replace(net=candidate.net) for part in each) for each in splits
    ]
    jobs = [Job(part, candidate.epochs, candidate.batch_size, held) for part, held in data]
    start = draw_members(
        candidate.net, data[0][0], as_initializer(initializer), key, np.arange(members)
    )
    own = PerMember(jobs, np.arange(members) % len(jobs))
    limits = _checkpoints(candidate.epochs) if len(jobs) > 1 else []
    reached: list[_Checkpoint] = []
    interrupted = False
    try:
        for runs in train_members(
            start, own, candidate.trainer, checkpoints=limits, progress=progress
        ):
            if not limits:
                return _snapshot(candidate, runs, start.after(runs).params, runs.best_epoch)
            trained = _snapshot(candidate, runs, runs.last_params, runs.epochs)
            score = loss = _mean_validation_loss(runs)
            if data[0][0].loss.classifies and math.isfinite(loss):
                score = _calibrated_loss(trained, [validation for _, validation in data])
            reached.append(_Checkpoint(trained, loss, score))
            had_its_chance = (
                candidate.may_give_up and 4 * limits[len(reached) - 1] > candidate.epochs
            )
            if (
                had_its_chance
                and not runs.interrupted
                and loss > _WORTH_GOING_ON * reached[-2].loss
            ):
                break
    except KeyboardInterrupt:
        if not reached:
            raise
        interrupted = True
    last, best = reached[-1], min(reached, key=lambda each: each.score)
    chosen = last if last.score <= _WORTH_STOPPING_EARLY * best.score else best
    return dataclasses.replace(chosen.trained, interrupted=interrupted)


def _checkpoints(epochs: int) -> list[int]:
    limits = sorted({math.ceil(epochs * share) for share in _CHECKPOINTS})
    while limits[0] > _LATEST_FIRST_CHECKPOINT:
        limits.insert(0, limits[0] // 2)
    return limits


def _mean_validation_loss(runs: Runs) -> float:
    """After each member's last epoch."""
    if not runs.epochs.all() or Status.DIVERGED in runs.status:
        return math.inf
    losses = runs.history["validation_loss"][np.arange(len(runs)), runs.epochs - 1]
    return float(np.nan_to_num(losses.mean(), nan=np.inf))


def _calibrated_loss(trained: Trained, folds: list[Problem]) -> float:
    """A network grows overconfident long before it stops learning, and stacking will cure that."""
    logits = trained.held_out_outputs([fold.x for fold in folds])
    targets = np.concatenate([fold.y for fold in folds], dtype=float)
    weight = np.concatenate([fold.weight for fold in folds], dtype=float)
    return calibrated_loss(*(values[weight > 0] for values in (logits, targets, weight)))


def _snapshot(candidate: Candidate, runs: Runs, params: Params, epochs: np.ndarray) -> Trained:
    # If a checkpoint short of the limit is chosen, that is an early stop.
    ends = Counter(
        Status.EARLY_STOP if end == Status.EPOCH_LIMIT and done < candidate.epochs else end
        for end, done in zip(runs.status, runs.epochs, strict=True)
    )
    parts = [short_name(candidate.net), candidate.trainer.name, f"{np.median(epochs):.0f} epochs"]
    if (gamma := runs.details.get("effective_parameters")) is not None:
        parts.append(f"{np.median(gamma):.0f} effective parameters")
    reasons = ", ".join(f"{end} ({count})" for end, count in ends.most_common())
    account = f"{', '.join(parts)}; stopped by {reasons}"
    return Trained(candidate.net, jax.tree.map(np.array, params), ends, runs.interrupted, account)
