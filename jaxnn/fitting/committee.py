"""Train every candidate on every fold, and join them into one ensemble."""

import functools
from collections import Counter
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jaxnn.fitting import folds, stacking
from jaxnn.fitting.candidates import Candidate
from jaxnn.initializers.lookup import InitializerLike
from jaxnn.models.rows import map_rows
from jaxnn.networks.combinators import Branch
from jaxnn.networks.ensemble import Ensemble
from jaxnn.networks.layers import Dense
from jaxnn.networks.protocol import Network
from jaxnn.numerics import Key, Params
from jaxnn.training.calls import train_population
from jaxnn.training.data import CLASSIFYING
from jaxnn.training.loop import NEVER, Job
from jaxnn.training.problem import Problem
from jaxnn.training.results import Runs
from jaxnn.training.status import Status


@dataclass(frozen=True)
class Committee:
    """A trained network, in scaled units.

    Attributes:
        gain: The factor that calibrates its logits; 1 for regression.
        rows: The rows that were held out, if any.
        outputs: For each of those, the output of the members that held it out.
        lines: What was trained, and why it stopped.
    """

    net: Network
    params: Params
    gain: float
    rows: np.ndarray
    outputs: np.ndarray
    lines: list[str]


def train_committee(
    whole: Problem,
    candidates: list[Candidate],
    held_out: list[np.ndarray],
    members: int,
    single: bool,
    initializer: InitializerLike,
    key: Key,
    progress: bool,
) -> Committee:
    """Member i is a weighted sum of each candidate trained on fold i.

    With `single`, only the best candidate's best start is kept.
    """
    splits = folds.split(whole, held_out)
    trained: list[tuple[Candidate, Runs]] = []
    for candidate in candidates:
        runs = _train(candidate, splits, members, initializer, key, progress)
        if (runs.status == Status.INTERRUPTED).any():
            # The first candidate is kept as far as it got; a later one would only do harm.
            trained = trained or [(candidate, runs)]
            break
        trained.append((candidate, runs))

    scored = held_out or [np.arange(whole.rows)]
    rows = np.concatenate(scored)
    outputs = np.stack([_outputs(each.net, runs, whole.x, scored) for each, runs in trained])
    sound = np.isfinite(outputs).all(axis=(1, 2))
    sound &= [not (runs.status == Status.DIVERGED).any() for _, runs in trained]
    if not sound.any():
        raise FloatingPointError(f"Training diverged: {Status.DIVERGED.reason}.")
    trained, outputs = [each for each, ok in zip(trained, sound, strict=True) if ok], outputs[sound]

    weigh = stacking.logit_weights if whole.loss in CLASSIFYING else stacking.regression_weights
    targets = whole.y[rows].astype(float)
    weight = np.ones(len(rows)) if whole.weight is None else whole.weight[rows].astype(float)
    weights = weigh(outputs, targets, weight)
    if single:
        best = int(
            np.argmin(
                [np.mean(runs.validation_loss if held_out else runs.loss) for _, runs in trained]
            )
        )
        weights = np.eye(len(trained))[best] * weigh(outputs[[best]], targets, weight)
    shares = weights / weights.sum()
    lines = [
        _describe(each, runs, share) for (each, runs), share in zip(trained, shares, strict=True)
    ]
    mixed = np.tensordot(weights, outputs, 1)

    net: Network
    if single:
        candidate, runs = trained[best]
        # Each start is judged on all the rows, since one fold may be easier than another.
        net, params = (
            candidate.net,
            runs[_best_start(whole.replace(net=candidate.net), runs)].params,
        )
    elif len(trained) == 1:
        net, params = Ensemble(trained[0][0].net, members), trained[0][1].params
    else:
        mix = Branch([candidate.net for candidate, _ in trained], "sum")
        parts = [
            _weighted(runs.params, share) for (_, runs), share in zip(trained, shares, strict=True)
        ]
        net, params = Ensemble(mix, members), mix.join_params(parts)
    kept = slice(None) if held_out else slice(0)
    return Committee(net, params, float(weights.sum()), rows[kept], mixed[kept], lines)


def _train(
    candidate: Candidate,
    splits: list[tuple[Problem, Problem | None]],
    members: int,
    initializer: InitializerLike,
    key: Key,
    progress: bool,
) -> Runs:
    data: Any = [
        tuple(part and part.replace(net=candidate.net) for part in each) for each in splits
    ]
    problem, validation = data[0]
    job = Job(
        problem, candidate.epochs, candidate.batch_size, validation, candidate.patience or NEVER
    )
    own = [data[member % len(data)] for member in range(members)] if len(data) > 1 else None
    return train_population(
        job, candidate.trainer, [initializer], None, members, key, progress, own
    )


def _outputs(net: Network, runs: Runs, x: np.ndarray, held_out: list[np.ndarray]) -> np.ndarray:
    """For each fold's rows in turn, the mean output of the members that held them out."""
    stacked = jax.device_get(runs.params)

    def output(member: int, rows: np.ndarray) -> np.ndarray:
        params = jax.tree.map(lambda leaf: leaf[member], stacked)
        return map_rows(functools.partial(net.apply, params), x[rows])

    return np.concatenate(
        [
            np.mean([output(member, rows) for member in range(fold, len(runs), len(held_out))], 0)
            for fold, rows in enumerate(held_out)
        ]
    )


def _best_start(whole: Problem, runs: Runs) -> int:
    return int(np.argmin(_costs(whole, runs.params)))


@jax.jit
def _costs(whole: Problem, stacked: Params) -> jax.Array:
    return jax.lax.map(whole.evaluate, stacked)


def _weighted(layers: Params, share: float) -> Params:
    """The parameters of an `mlp` with a linear output, whose output is `share` times as large."""
    *hidden, last = jax.device_get(layers)
    return (*hidden, {name: values * values.dtype.type(share) for name, values in last.items()})


def _describe(candidate: Candidate, runs: Runs, share: float) -> str:
    layers = [block for block in candidate.net.primitives() if isinstance(block, Dense)]
    sizes = "-".join(map(str, [candidate.net.in_size, *(layer.out_size for layer in layers)]))
    shape = f"{sizes} {layers[0].transfer}" if layers else candidate.net.outline()[0]
    ends = Counter(runs.status).most_common()
    parts = [
        f"{share:4.0%}  {shape}",
        candidate.trainer.name,
        f"{np.median(runs.epochs):.0f} epochs",
    ]
    if (gamma := runs.details.get("effective_parameters")) is not None:
        parts.append(f"{np.median(gamma):.0f} effective parameters")
    return f"{', '.join(parts)}; stopped by {', '.join(f'{end} ({n})' for end, n in ends)}"
