"""Which networks to try, and how to train them, from the size of the data alone.

No one kind wins everywhere. A shallow network with Bayesian regularization is best on smooth
functions and finds the useless columns; a deeper one follows finer detail; a wide ReLU network
takes steps and kinks, and any amount of data. So several are trained, and held-out rows weigh them.
"""

import math
from dataclasses import dataclass

import jax.numpy as jnp
import optax
from jax import Array

from jaxnn.fitting import _policy as policy
from jaxnn.networks.network import Network
from jaxnn.networks.recipes import mlp
from jaxnn.trainers.bayesian import BayesianRegularization
from jaxnn.trainers.gradient import Optax
from jaxnn.training.trainer import Trainer


@dataclass(frozen=True)
class Candidate:
    """A network, and the arguments for training it.

    Attributes:
        may_give_up: Leave out the later epochs once the validation loss has stopped falling. An
            annealed rate does its best at the end, so that is for second-order steps only.
    """

    net: Network
    trainer: Trainer
    epochs: int
    batch_size: int | None = None
    may_give_up: bool = False


def candidates(
    rows: int,
    inputs: int,
    outputs: int,
    *,
    dependent: bool = False,
    net: Network | None = None,
    trainer: Trainer | None = None,
    epochs: int | None = None,
) -> list[Candidate]:
    """The candidates for so much data, around whatever the caller has fixed.

    Rows that are `dependent` count for less than their number.
    """
    many = rows >= policy.MANY_ROWS
    shallow = mlp([inputs, policy.SHALLOW_WIDTH, outputs])
    width = policy.DEEP_WIDTHS[many]
    deep = mlp([inputs, width, width, outputs])
    width = policy.RELU_WIDTHS[many or inputs >= policy.MANY_INPUTS]
    wide = mlp([inputs, width, width, outputs], "relu")
    few = dependent or rows < policy.LINEAR_ROWS_PER_INPUT * inputs
    linear = [mlp([inputs, outputs])] if few else []

    if trainer is not None and trainer.full_batch:
        return [Candidate(net or shallow, trainer, epochs or policy.SECOND_ORDER_EPOCHS)]
    if trainer is not None:
        return [_first_order(net or wide, rows, trainer, epochs)]
    if net is None:
        small = [each for each in [*linear, shallow, deep] if _affordable(each, rows)]
        second_order = [_second_order(each, epochs) for each in small]
        return [*second_order, _first_order(wide, rows, None, epochs)]
    if _affordable(net, rows):
        return [_second_order(net, epochs)]
    return [_first_order(net, rows, None, epochs)]


def annealed_adamw(
    learning_rate: Array, weight_decay: Array, steps: Array
) -> optax.GradientTransformation:
    """AdamW whose rate rises briefly, and then falls as a cosine."""

    def rate(count: Array) -> Array:
        done = jnp.minimum((count + 1) / steps, 1)
        rising, falling = done / policy.RISING_SHARE, (1 + jnp.cos(jnp.pi * done)) / 2
        return learning_rate * jnp.minimum(rising, falling)

    return optax.adamw(rate, weight_decay=weight_decay)


def _affordable(net: Network, rows: int) -> bool:
    weights = net.parameter_count
    work = rows * weights**2
    return weights <= policy.MOST_SECOND_ORDER_WEIGHTS and work <= policy.MOST_SECOND_ORDER_WORK


def _second_order(net: Network, epochs: int | None) -> Candidate:
    trainer = BayesianRegularization("input", penalty=policy.FIRST_PENALTY)
    return Candidate(net, trainer, epochs or policy.SECOND_ORDER_EPOCHS, may_give_up=not epochs)


def _first_order(net: Network, rows: int, trainer: Trainer | None, epochs: int | None) -> Candidate:
    many = rows >= policy.MANY_ROWS
    batch_size = policy.BATCH_SIZES[many] if rows < policy.LARGE_BATCH_ROWS else policy.LARGE_BATCH
    batches = math.ceil(rows / batch_size)
    if batches == 2:
        batch_size = math.ceil(rows / 2)  # A padded second batch could be most of the work.
    wanted = math.ceil(policy.STEPS_PER_ROOT_ROW[many] * math.sqrt(rows) / batches)
    epochs = epochs or max(policy.FEWEST_EPOCHS, min(wanted, policy.MOST_EPOCHS))
    rate = min(policy.HIGHEST_RATE, policy.RATE_TIMES_ROOT_WEIGHTS / math.sqrt(net.parameter_count))
    decay, steps = policy.DECAY_PER_STEP / rate, float(epochs * batches)
    adamw = Optax(annealed_adamw, learning_rate=rate, weight_decay=decay, steps=steps)
    return Candidate(net, trainer or adamw, epochs, batch_size)
