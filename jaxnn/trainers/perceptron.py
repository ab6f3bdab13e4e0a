"""Rosenblatt's perceptron learning rule: Hagan et al., *Neural Network Design*, chapter 4."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxnn._checks import positive_setting
from jaxnn._numerics import Params
from jaxnn.networks.layers import Dense
from jaxnn.training.problem import Problem
from jaxnn.training.trainer import Step, Trainer, TrainerState


def perceptron_rule(layer: dict[str, Array], p: Array, e: Array) -> dict[str, Array]:
    """W ← W + e pᵀ and b ← b + e, for the error e = t - a. Hagan et al., chapter 4."""
    change = {"weight": jnp.outer(e, p), "bias": e}
    return {name: value + change[name] for name, value in layer.items()}


class PerceptronRule(Trainer):
    """For one example after another: W ← W + e pᵀ and b ← b + e, where e = learning_rate·(t - a).

    It converges after an epoch without a mistake. Given enough epochs, that happens if and only
    if the classes are linearly separable.

    References:
        Hagan, Demuth, Beale and De Jesús, *Neural Network Design*, 2nd edition, chapter 4.

    Examples:
        >>> net, x = jaxnn.perceptron(2), [[0, 0], [0, 1], [1, 0], [1, 1]]
        >>> run = jaxnn.train(net, net.init(0), x, [0, 0, 0, 1], trainer=jaxnn.PerceptronRule())
        >>> print(run.status, net.apply(run.params, x)[:, 0])
        converged [0. 0. 0. 1.]
    """

    learning_rate: float = 1.0

    def __post_init__(self) -> None:
        positive_setting("learning_rate", self.learning_rate)

    def step(self, params: Params, state: TrainerState, batch: Problem) -> Step:
        def learn(params: Params, example: tuple[Array, Array, Array]) -> tuple[Params, Array]:
            p, t, weight = example
            _, a = batch.net.step(params, (), p)
            e = self.learning_rate * weight * (t - a)
            learned = jax.tree.map(
                lambda layer: perceptron_rule(layer, p, e), params, is_leaf=_is_layer
            )
            return learned, e.any()

        weights = jnp.ones_like(batch.y[:, 0]) if batch.weight is None else batch.weight
        examples = batch.x, batch.y, weights / jnp.where(weights.any(), weights.max(), 1)
        learned, mistakes = lax.scan(learn, params, examples)
        return Step(learned, state, batch.cost(params), converged=~mistakes.any())

    def check(self, problem: Problem, batch_size: int) -> None:
        layer, *others = problem.net.primitives()
        f = layer.transfer if isinstance(layer, Dense) and not others else None
        if f is None or not f.hard or f.collective or f.range is None:
            raise ValueError(
                "PerceptronRule trains a single layer of hard limits, such as "
                "jaxnn.mlp([2, 1], output='hardlim'). Use a gradient trainer for other networks."
            )
        low, high = f.range
        if (bad := ~np.isin(problem.y, (low, high))).any():
            raise ValueError(
                f"y holds {problem.y[bad][0]:g} at row {np.argmax(bad.any(axis=1))}, but "
                f"{f} gives only {low:g} or {high:g}. Recode the targets."
            )


def _is_layer(node: Params) -> bool:
    return isinstance(node, dict)
