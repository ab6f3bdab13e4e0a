"""Train one candidate on every fold."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from jaxnn._engine.variants import PerMember
from jaxnn._numerics import Key
from jaxnn.fitting import _policy as policy
from jaxnn.fitting._candidates import Candidate
from jaxnn.fitting._folds import Folds
from jaxnn.fitting._stacking import calibrated_loss
from jaxnn.initializers.initializer import Initializer
from jaxnn.training._draws import draw_members
from jaxnn.training._members import Members, evaluate_members, train_members
from jaxnn.training.loop import Job
from jaxnn.training.problem import Problem
from jaxnn.training.results import Runs
from jaxnn.training.status import Status


def cross_train(
    candidate: Candidate, folds: Folds, initializer: Initializer, key: Key, progress: bool
) -> Iterator[Members]:
    """Train the members, and yield at each checkpoint those that are the best so far.

    All are kept from one checkpoint. Stopping each at its own best epoch would fit its few
    held-out rows, and they could no longer tell its error. A single large fold has no such trouble.
    """
    net, trainer = candidate.net, candidate.trainer
    validation = folds.problems(net, folds.validation)
    watched = validation.variants[0] if len(folds.held_out) == 1 else None
    start, jobs = _starts_and_jobs(candidate, folds, initializer, key, watched)
    if len(folds.training) == 1:
        for runs in train_members(start, jobs, trainer, progress=progress):
            yield _labelled(start, runs, candidate)
        return

    limits = _checkpoints(candidate.epochs)
    best, best_score, last_loss = start, math.inf, math.inf
    checkpoints = train_members(start, jobs, trainer, checkpoints=limits, progress=progress)
    for runs, limit in zip(checkpoints, limits, strict=True):
        members = _labelled(start, runs, candidate)
        outputs, losses = evaluate_members(members, validation)
        score = loss = float(losses.mean())
        if Status.DIVERGED in runs.status or not math.isfinite(loss):
            score = loss = math.inf
        elif folds.loss.classifies:
            score = _calibrated_loss(folds, outputs)
        if score < best_score:
            best, best_score = members, score
        yield members if score <= policy.WORTH_GOING_BACK * best_score else best

        had_its_chance = candidate.may_give_up and limit > policy.GIVE_UP_AFTER * candidate.epochs
        if had_its_chance and loss > policy.WORTH_GOING_ON * last_loss and not runs.interrupted:
            return
        last_loss = loss


def train_again(
    candidate: Candidate,
    chosen: Members,
    folds: Folds,
    initializer: Initializer,
    key: Key,
    progress: bool,
) -> Members:
    """New members, trained on these folds for as many epochs as the `chosen` ones were."""
    candidate = replace(candidate, epochs=int(chosen.labels["epochs"].max()))
    start, jobs = _starts_and_jobs(candidate, folds, initializer, key, None)
    (runs,) = train_members(start, jobs, candidate.trainer, progress=progress)
    return start.after(runs)


def _starts_and_jobs(
    candidate: Candidate, folds: Folds, initializer: Initializer, key: Key, watched: Problem | None
) -> tuple[Members, PerMember[Job]]:
    problems = [folds.problem(candidate.net, rows, folds.size) for rows in folds.training]
    jobs = [Job(each, candidate.epochs, candidate.batch_size, watched) for each in problems]
    start = draw_members(candidate.net, problems[0], initializer, key, np.arange(folds.members))
    return start, PerMember(jobs, np.arange(folds.members) % len(jobs))


def _checkpoints(epochs: int) -> list[int]:
    limits = sorted({math.ceil(epochs * share) for share in policy.CHECKPOINTS})
    while limits[0] > policy.LATEST_FIRST_CHECKPOINT:
        limits.insert(0, limits[0] // 2)
    return limits


def _labelled(start: Members, runs: Runs, candidate: Candidate) -> Members:
    # If a checkpoint short of the limit is chosen, that is an early stop.
    status = runs.status.copy()
    status[(status == Status.EPOCH_LIMIT) & (runs.epochs < candidate.epochs)] = Status.EARLY_STOP
    labels = {"status": status, "epochs": runs.best_epoch, **runs.details}
    labels["trainer"] = np.full(len(runs), candidate.trainer.name)
    if not candidate.trainer.full_batch:  # Otherwise there is no choice to tell of.
        labels["engine"] = np.full(len(runs), str(runs.engine))
    return start.after(runs).replace(labels=labels)


def _calibrated_loss(folds: Folds, logits: np.ndarray) -> float:
    """A network grows overconfident long before it stops learning, and stacking will cure that."""
    targets = folds.y[folds.validation_rows].astype(float)
    shares = [folds.weight[rows] / folds.weight[rows].sum() for rows in folds.validation]
    return calibrated_loss(folds.by_row(logits), targets, np.concatenate(shares))
