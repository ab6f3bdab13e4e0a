"""Train one candidate on every fold."""

import functools
from collections import Counter
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jaxnn.fitting.candidates import Candidate
from jaxnn.initializers.lookup import InitializerLike
from jaxnn.models.rows import map_rows
from jaxnn.networks.layers import short_name
from jaxnn.networks.protocol import Network
from jaxnn.numerics import Key, Params
from jaxnn.training.calls import train_population
from jaxnn.training.loop import Job
from jaxnn.training.problem import Problem
from jaxnn.training.results import Runs
from jaxnn.training.status import Status

_WORTH_STOPPING_EARLY = 1.01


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

    def held_out_outputs(self, x: np.ndarray, held_out: list[np.ndarray]) -> np.ndarray:
        """For each fold's rows in turn, the mean output of the members that held them out."""

        def mean_output(fold: int, rows: np.ndarray) -> np.ndarray:
            members = range(fold, self.ends.total(), len(held_out))
            networks = (functools.partial(self.net.apply, self.member(i)) for i in members)
            return np.mean([map_rows(network, x[rows]) for network in networks], axis=0)

        return np.concatenate([mean_output(fold, rows) for fold, rows in enumerate(held_out)])


def cross_train(
    candidate: Candidate,
    splits: list[tuple[Problem, Problem | None]],
    members: int,
    initializer: InitializerLike,
    key: Key,
    progress: bool,
) -> Trained:
    """Member i trains on fold i, and all stop where their mean validation loss is lowest.

    Stopping each at its own best epoch would fit its few held-out rows, and they could no longer
    tell its error. A single large fold has no such trouble.
    """
    data: Any = [
        tuple(part and part.replace(net=candidate.net) for part in each) for each in splits
    ]
    own = [data[member % len(data)] for member in range(members)] if len(data) > 1 else None

    def train(epochs: int) -> Runs:
        job = Job(data[0][0], epochs, candidate.batch_size, data[0][1])
        return train_population(
            job, candidate.trainer, [initializer], None, members, key, progress, own
        )

    runs = train(candidate.epochs)
    ends = Counter(runs.status)
    if own is None or runs.interrupted:
        params, epochs = jax.device_get(runs.params), runs.best_epoch
    else:
        if (best := _best_common_epoch(runs)) < runs.epochs.max():
            runs = train(best)  # The same keys retrace the same steps.
            ends = Counter(
                Status.EARLY_STOP if end == Status.EPOCH_LIMIT else end for end in runs.status
            )
        params, epochs = runs.last_params, runs.epochs
    account = _account(candidate, runs, epochs, ends)
    return Trained(candidate.net, params, ends, runs.interrupted, account)


def _best_common_epoch(runs: Runs) -> int:
    curves = runs.history["validation_loss"]
    if not curves.size:
        return 0
    # A member that has converged stays at its last loss.
    reached = np.minimum(np.arange(curves.shape[1]), runs.epochs[:, None] - 1)
    mean = np.nan_to_num(np.take_along_axis(curves, reached, axis=1), nan=np.inf).mean(axis=0)
    return len(mean) if mean[-1] <= _WORTH_STOPPING_EARLY * mean.min() else int(mean.argmin()) + 1


def _account(candidate: Candidate, runs: Runs, epochs: np.ndarray, ends: Counter[Status]) -> str:
    parts = [short_name(candidate.net), candidate.trainer.name, f"{np.median(epochs):.0f} epochs"]
    if (gamma := runs.details.get("effective_parameters")) is not None:
        parts.append(f"{np.median(gamma):.0f} effective parameters")
    reasons = ", ".join(f"{end} ({count})" for end, count in ends.most_common())
    return f"{', '.join(parts)}; stopped by {reasons}"
