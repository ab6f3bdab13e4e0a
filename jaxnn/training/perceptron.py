"""Rosenblatt's perceptron learning rule."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxnn import transfer
from jaxnn.checks import positive_number
from jaxnn.networks.combinators import Chain
from jaxnn.networks.layers import Dense
from jaxnn.numerics import Params
from jaxnn.training.problem import Problem
from jaxnn.training.trainer import Step, Trainer

_LOW_OUTPUT = {transfer.hardlim: 0, transfer.strict_step: 0, transfer.hardlims: -1}


class PerceptronRule(Trainer):
    """For one example after another: W += e pᵀ and b += e, where e = learning_rate·(t - a).

    It converges after an epoch without a mistake, which happens if and only if the classes are
    linearly separable. Otherwise training ends at the epoch limit.
    """

    learning_rate: float = 1.0

    def __post_init__(self) -> None:
        positive_number("learning_rate", self.learning_rate)

    def step(self, params: Params, state: Any, batch: Problem) -> Step:
        net = batch.net

        def learn(params: Params, example: tuple[Array, Array, Array]) -> tuple[Params, Array]:
            p, t, weight = example
            e = self.learning_rate * weight * (t - net.step(params, (), p)[1])
            layer = params[0] if isinstance(net, Chain) else params
            change = {"weight": jnp.outer(e, p), "bias": e}
            layer = {name: value + change[name] for name, value in layer.items()}
            return (layer,) if isinstance(net, Chain) else layer, e.any()

        weights = jnp.ones_like(batch.y[:, 0]) if batch.weight is None else batch.weight
        examples = batch.x, batch.y, weights / jnp.where(weights.any(), weights.max(), 1)
        learned, mistakes = lax.scan(learn, params, examples)
        return Step(learned, state, batch.cost(params), converged=~mistakes.any())

    def check(self, problem: Problem, batch_size: int) -> None:
        layer, *others = problem.net.primitives()
        if others or not isinstance(layer, Dense) or layer.transfer not in _LOW_OUTPUT:
            raise ValueError(
                "PerceptronRule trains a single layer of hard limits, such as "
                "jaxnn.mlp([2, 1], output='hardlim'). Use a gradient trainer for other networks."
            )
        outputs = _LOW_OUTPUT[layer.transfer], 1
        if (bad := ~np.isin(problem.y, outputs)).any():
            raise ValueError(
                f"y holds {problem.y[bad][0]:g} at row {np.argmax(bad.any(axis=1))}, but "
                f"{layer.transfer} gives only {outputs[0]} or 1. Recode the targets."
            )
