"""The protocol that every trainer follows."""

import dataclasses
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import jax
from jax import Array

from jaxnn._checks import choose, real_setting
from jaxnn._numerics import Params
from jaxnn._struct import Struct
from jaxnn.networks.network import Network
from jaxnn.training.problem import Problem
from jaxnn.transfer import Transfer

TrainerState: TypeAlias = Any
"""A pytree of arrays: what a trainer remembers from step to step."""


class Step(NamedTuple):
    """What one step of a trainer gives.

    Attributes:
        params: The new parameters.
        state: The trainer's new state.
        loss: The batch's loss before the step.
        converged: No step can improve on this batch. Training stops after a whole epoch of them.
    """

    params: Params
    state: TrainerState
    loss: Array
    converged: Array | bool = False


class Trainer(Struct):
    """A way to improve parameters. Subclasses write `step`, and `init` if they keep a state.

    Its numbers are pytree leaves, so they can be swept, and changing one compiles nothing. If
    `step` needs a plain value, to branch on it for instance, each value is compiled.
    """

    full_batch: ClassVar[bool] = False
    """Whether every step needs all the rows."""

    @property
    def name(self) -> str:
        """A short label for reports."""
        return type(self).__name__

    def init(self, params: Params, problem: Problem) -> TrainerState:
        """The trainer's starting state."""
        return ()

    def step(self, params: Params, state: TrainerState, batch: Problem) -> Step:
        """One update from one batch."""
        raise NotImplementedError(f"{type(self).__name__} must define step(params, state, batch).")

    def check(self, problem: Problem, batch_size: int) -> None:
        """Refuse, before anything compiles, a problem that this trainer cannot handle."""

    def report(self, params: Params, state: TrainerState, problem: Problem) -> dict[str, Array]:
        """Numbers about a finished run, for `run.details` and `runs.to_frame()`."""
        return {}

    def settings(self) -> dict[str, float]:
        """The numbers that can be swept, by name."""
        return {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if not f.metadata}

    def with_settings(self, **values: float) -> Self:
        """A copy with other values for some of its `settings`."""
        for name in values:
            choose(f"setting of {type(self).__name__}", name, self.settings())
        return self.replace(**{name: real_setting(name, value) for name, value in values.items()})


def refuse_hard_limits(net: Network) -> None:
    """Trainers that follow a gradient would silently leave such a network as it is."""
    for block in net.primitives():
        for value in jax.tree.leaves(list(vars(block).values())):
            if isinstance(value, Network):
                refuse_hard_limits(value)
            if isinstance(value, Transfer) and value.hard:
                raise ValueError(
                    f"No gradient passes the hard limit {value} in {block.outline()[0]}. Use a "
                    "smooth transfer such as logsig, or trainer=jaxnn.PerceptronRule()."
                )
