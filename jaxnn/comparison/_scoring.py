"""From trained members to the numbers that a study keeps. In every score, lower is better."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxnn._numerics import even_size
from jaxnn.comparison._facts import EPOCHS, Measurements
from jaxnn.comparison._setting import ScaledSplit, Setting
from jaxnn.training._members import Members, evaluate_members
from jaxnn.training.problem import Problem
from jaxnn.training.results import Runs
from jaxnn.training.status import Status

_BLOWN_UP = 1000  # Times the constant predictor's loss: diverged, though not yet to infinity.
_OUTPUTS_AT_ONCE = 2**21


def score_runs(setting: Setting, split: ScaledSplit, trained: Members, runs: Runs) -> Measurements:
    """Each member's results. One that diverged has those of the constant predictor."""
    facts, mean = setting.facts, _mean_target(split)
    losses = {"loss": runs.loss, "validation_loss": runs.validation_loss}
    problems = {"loss": split.job.problem, "validation_loss": split.job.validation}
    costs = {k: np.array(_reference_costs(p, mean)) for k, p in problems.items() if p is not None}
    constant = {name: each[0] for name, each in costs.items()}
    # A likelihood without its constant term may be negative, so it counts from its lowest value.
    floor = np.nanmin([0, *(each[1] for each in costs.values())])
    watched = losses["validation_loss" if facts.held_out else "loss"]
    diverged = (runs.status == Status.DIVERGED) | ~np.isfinite(watched)
    diverged |= watched - floor > _BLOWN_UP * (max(constant.values()) - floor)

    result = {name: np.where(diverged, constant[name], losses[name]) for name in constant}
    last = np.minimum(facts.curve_epochs, runs.epochs[:, None])  # A stopped run keeps its loss.
    for name in constant:
        curves = np.take_along_axis(np.column_stack([losses[name], runs.history[name]]), last, 1)
        result[f"{name}_curve"] = np.where(diverged[:, None], constant[name], curves)

    size = even_size(len(runs), max(1, _OUTPUTS_AT_ONCE // split.test.y.size))
    parts = [_test(setting, split, trained[i : i + size]) for i in range(0, len(runs), size)]
    scores = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    baseline = _metrics(setting, split, np.broadcast_to(mean, (1, *split.test_y.shape)))
    baseline["test_loss"] = np.array(_reference_costs(split.test, mean))[:1]
    if facts.goal is not None:
        result["reached"] = (runs.status == Status.GOAL) & ~diverged
        scores[EPOCHS] = np.where(result["reached"], runs.epochs, facts.epochs)
        baseline[EPOCHS] = np.array([facts.epochs])
    # An overflow on the test rows alone leaves the validation loss as it is: tuning is blind.
    diverged = diverged | ~np.isfinite(scores["test_loss"])
    for name in facts.metrics:
        result[name] = np.where(diverged, baseline[name], scores[name]).astype(float)
        result[f"constant_{name}"] = np.repeat(baseline[name], len(runs)).astype(float)
        if not np.isfinite(result[name]).all():
            raise ValueError(f"The metric {name} gave NaN or infinity. Make it finite.")
    status = np.where(diverged, Status.DIVERGED, runs.status).astype(str)
    return result | {"status": status, "epochs": runs.epochs, "best_epoch": runs.best_epoch}


def check_own_metric(setting: Setting, split: ScaledSplit) -> list[float]:
    """Refuse a metric such as accuracy, which would turn every verdict round.

    Returns:
        Its values for perfect, constant and wrong predictions, by which it can be recognized.
    """
    if setting.own_metric is None:
        return []
    perfect = split.scaling.on_host(split.test_y)
    constant = np.broadcast_to(_mean_target(split), perfect.shape)
    trial = np.stack([perfect, constant, np.roll(perfect, 1, axis=0)])
    values = _metrics(setting, split, trial)[setting.facts.metrics[0]]
    if not values[0] <= values[1]:
        raise ValueError(
            f"metric gives {values[0]:.3g} for perfect predictions and {values[1]:.3g} for a "
            "constant, but lower must be better. Pass 1 minus it, or its negative."
        )
    return values.tolist()


def _test(setting: Setting, split: ScaledSplit, members: Members) -> dict[str, np.ndarray]:
    test, loss = split.test, setting.loss
    outputs, cost = evaluate_members(members, test)
    if test.weight is not None:
        outputs = outputs[:, test.weight > 0]
    outputs = outputs.reshape(len(members), -1, test.net.out_size)
    outputs = np.where(np.isfinite(cost)[:, None, None], outputs, 0)
    if loss.inverse_link is not None and loss.link is not None:
        if not loss.classifies:
            outputs = np.asarray(_on_each_sample(loss.inverse_link, outputs))
        elif not _picks_one_class(setting):  # For that, the outputs' order is enough.
            outputs = outputs > np.asarray(
                _on_each_sample(loss.link, np.full(test.net.out_size, 0.5))
            )
    return _metrics(setting, split, outputs) | {"test_loss": cost}


def _metrics(setting: Setting, split: ScaledSplit, expected: np.ndarray) -> dict[str, np.ndarray]:
    """The test scores of expected targets, (members, samples, out), in the network's units."""
    true, classes = split.test_y, setting.data.classes
    predicted = split.scaling.inverse().on_host(expected)
    if setting.data.classifying:
        if _picks_one_class(setting):
            true, predicted = true.argmax(-1)[:, None], predicted.argmax(-1)[..., None]
        else:
            true, predicted = true > 0.5, predicted > 0.5
        scores = {"error_rate": (predicted != true).mean(axis=(1, 2))}
    else:
        squares = ((predicted - true) ** 2).mean(axis=1)
        variance = split.train_y.var(axis=0)
        shares = squares / np.where(variance > 0, variance, 1)
        scores = {"rmse": np.sqrt(squares.mean(axis=1)), "nrmse": np.sqrt(shares.mean(axis=1))}
    if (own := setting.own_metric) is not None:
        if classes is not None:
            true, predicted = classes[true.astype(int)], classes[predicted.astype(int)]
        if true.shape[1] == 1:
            true, predicted = true[:, 0], predicted[..., 0]
        scores[setting.facts.metrics[0]] = np.array([float(own(true, each)) for each in predicted])
    return scores


def _picks_one_class(setting: Setting) -> bool:
    return setting.data.classes is not None and setting.net.out_size > 1


def _mean_target(split: ScaledSplit) -> np.ndarray:
    """What the constant predictor expects: the training mean, or the classes' frequencies."""
    return split.scaling.on_host(split.train_y.mean(axis=0))


@functools.partial(jax.jit, static_argnums=0)
def _on_each_sample(function: Callable[[Array], Array], values: ArrayLike) -> Array:
    return jnp.vectorize(function, signature="(n)->(n)")(values)


@jax.jit
def _reference_costs(problem: Problem, mean: Array) -> tuple[Array, Array]:
    """The costs of always expecting the `mean`, and of expecting each target exactly."""

    def cost(expected: Array) -> Array:
        if (link := problem.loss.link) is not None:  # It may be infinite at 0 and at 1.
            expected = expected + 1e-6 * (expected == 0) - 1e-6 * (expected == 1)
            expected = _on_each_sample(link, expected)
        return problem.cost_of(jnp.broadcast_to(expected, problem.y.shape).T)

    return cost(mean.astype(problem.dtype)), cost(problem.y)
