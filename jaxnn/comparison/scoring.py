"""From a trained population to the numbers that a study keeps."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxnn._engine.driver import signals_in_use
from jaxnn._engine.tiles import Tiling
from jaxnn._numerics import Params
from jaxnn.comparison.metrics import EPOCHS, constant_output, score_outputs
from jaxnn.comparison.outcomes import Design
from jaxnn.comparison.setting import Fold, Setting
from jaxnn.training.problem import Problem
from jaxnn.training.results import Runs
from jaxnn.training.status import Status

_BLOWN_UP = 1000  # Times the constant predictor's loss: diverged, though not yet to infinity.


def score_runs(setting: Setting, design: Design, fold: Fold, runs: Runs) -> dict[str, np.ndarray]:
    """Each member's scores. One that diverged has those of the constant predictor."""
    guess = constant_output(setting, fold).astype(fold.test.x.dtype)
    problems = {"loss": fold.job.problem, "validation_loss": fold.job.validation}
    constant = {k: float(_constant_cost(p, guess)) for k, p in problems.items() if p is not None}
    losses = {name: getattr(runs, name) for name in constant}
    watched = "validation_loss" if design.held_out else "loss"
    diverged = (runs.status == Status.DIVERGED) | ~np.isfinite(losses[watched])
    diverged |= losses[watched] > _BLOWN_UP * max(constant.values())

    result = {name: np.where(diverged, constant[name], losses[name]) for name in constant}
    for name, history in runs.history.items():
        curves = _curves(history, runs.epochs, design.curve_epochs, losses[name])
        result[f"{name}_curve"] = np.where(diverged[:, None], constant[name], curves)

    scores = _test_scores(setting, fold, jax.device_get(runs.params), len(runs))
    baseline = score_outputs(setting, fold, np.broadcast_to(guess, (1, *fold.test_y.shape)))
    baseline["test_loss"] = np.array([_constant_cost(fold.test, guess)], float)
    if design.goal is not None:
        result["reached"] = (runs.status == Status.GOAL) & ~diverged
        scores[EPOCHS] = np.where(result["reached"], runs.epochs, design.epochs)
        baseline[EPOCHS] = np.array([design.epochs])
    # An overflow on the test rows alone leaves the validation loss as it is: tuning is blind.
    diverged = diverged | ~np.isfinite(scores["test_loss"])
    for name in design.metrics:
        result[name] = np.where(diverged, baseline[name], scores[name]).astype(float)
        result[f"constant_{name}"] = np.repeat(baseline[name], len(runs)).astype(float)
        if not np.isfinite(result[name]).all():
            raise ValueError(f"The metric {name} gave NaN or infinity. Make it finite.")
    status = np.where(diverged, Status.DIVERGED, runs.status).astype(str)
    return result | {"status": status, "epochs": runs.epochs, "best_epoch": runs.best_epoch}


def _curves(
    history: np.ndarray, trained: np.ndarray, epochs: np.ndarray, untrained: np.ndarray
) -> np.ndarray:
    """The history at these epochs. A run that has stopped stays at its last value."""
    whole = np.column_stack([untrained, history])
    return np.take_along_axis(whole, np.minimum(epochs, trained[:, None]), axis=1)


def _test_scores(setting: Setting, fold: Fold, params: Params, members: int) -> dict[str, Any]:
    test, parts = fold.test, {}

    def collect(rows: np.ndarray, result: tuple[np.ndarray, np.ndarray]) -> None:
        outputs, cost = result
        if test.weight is not None:
            outputs = outputs[:, test.weight > 0]
        sound = np.isfinite(cost)[:, None, None]
        outputs = np.where(sound, outputs.reshape(len(rows), -1, test.net.out_size), 0)
        parts[rows[0]] = score_outputs(setting, fold, outputs) | {"test_loss": cost}

    tiling = Tiling.plan(members, signals_in_use(test, test.rows) // 4 + 1)
    tiling.run(_outputs_and_cost, tiling.share(test), params, np.arange(members), collect)
    return jax.tree.map(lambda *tiles: np.concatenate(tiles), *map(parts.get, sorted(parts)))


def _outputs_and_cost(test: Problem, tile: Params) -> tuple[Array, Array]:
    def one(params: Params) -> tuple[Array, Array]:
        outputs = test.outputs(params)
        return outputs.T, test.cost_of(outputs)

    return jax.vmap(one)(tile)


@jax.jit
def _constant_cost(problem: Problem, output: Array) -> Array:
    return problem.cost_of(jnp.broadcast_to(output, problem.y.shape).T)
