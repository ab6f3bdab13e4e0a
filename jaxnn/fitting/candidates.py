"""Which networks to try, and how to train them, from the size of the data alone.

No one kind wins everywhere. A shallow network with Bayesian regularization is best on smooth
functions and finds the useless columns; a deeper one follows finer detail; a wide ReLU network
takes steps and kinks, and any amount of data. So several are trained, and held-out rows weigh them.
"""

import math
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import optax

from jaxnn.networks.network import Network
from jaxnn.networks.recipes import mlp
from jaxnn.trainers.bayesian import BayesianRegularization
from jaxnn.trainers.gradient import Optax
from jaxnn.training.trainer import Trainer

_MOST_SECOND_ORDER_WEIGHTS = 800
_MOST_SECOND_ORDER_WORK = 4e9  # rows x weights², the cost of one step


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


def annealed_adamw(
    learning_rate: Any, weight_decay: Any, steps: Any
) -> optax.GradientTransformation:
    """AdamW whose rate rises for a twentieth of the steps, and then falls as a cosine."""

    def rate(count: Any) -> Any:
        done = jnp.minimum((count + 1) / steps, 1)
        return learning_rate * jnp.minimum(20 * done, (1 + jnp.cos(jnp.pi * done)) / 2)

    return optax.adamw(rate, weight_decay=weight_decay)


def candidates(
    rows: int,
    inputs: int,
    outputs: int,
    net: Network | None,
    trainer: Trainer | None,
    epochs: int | None,
) -> list[Candidate]:
    """The candidates for so much data, around whatever the caller has fixed."""
    width = 64 if rows < 2000 and inputs < 50 else 128
    wide = mlp([inputs, width, width, outputs], "relu")
    deep = 10 if rows < 2000 else 16
    small = [mlp([inputs, 16, outputs]), mlp([inputs, deep, deep, outputs])]
    if rows < 100 * inputs:
        small.insert(0, mlp([inputs, outputs]))

    if net is not None:
        nets = [net]
    elif trainer is not None:
        nets = [small[-2] if trainer.full_batch else wide]
    else:
        nets = [*(each for each in small if _affordable(each, rows)), wide]

    def plan(net: Network) -> Candidate:
        if trainer.full_batch if trainer else net is not wide and _affordable(net, rows):
            own = BayesianRegularization("input", penalty=0.002)
            return Candidate(net, trainer or own, epochs or 120, None, not (trainer or epochs))
        return _first_order(net, rows, trainer, epochs)

    return [plan(each) for each in nets]


def _affordable(net: Network, rows: int) -> bool:
    weights = net.parameter_count
    return weights <= _MOST_SECOND_ORDER_WEIGHTS and rows * weights**2 <= _MOST_SECOND_ORDER_WORK


def _first_order(net: Network, rows: int, trainer: Trainer | None, epochs: int | None) -> Candidate:
    batch_size = 64 if rows < 2000 else 128 if rows < 50_000 else 256
    batches = math.ceil(rows / batch_size)
    if batches == 2:
        batch_size = math.ceil(rows / 2)  # A padded second batch could be most of the work.
    epochs = epochs or max(
        5, min(600, math.ceil((150 if rows < 2000 else 200) * math.sqrt(rows) / batches))
    )
    rate = min(0.03, 2.2 / math.sqrt(net.parameter_count))
    own = Optax(
        annealed_adamw, learning_rate=rate, weight_decay=0.001 / rate, steps=float(epochs * batches)
    )
    return Candidate(net, trainer or own, epochs, batch_size)
