"""The protocol that every trainer follows."""

import dataclasses
from typing import Any, ClassVar, NamedTuple, Self

import jax
from jax import Array

from jaxnn.checks import choose, real_number
from jaxnn.networks.protocol import Network, parameter_shapes
from jaxnn.numerics import Params
from jaxnn.records import Record
from jaxnn.training.problem import Problem
from jaxnn.transfer import Transfer


class Step(NamedTuple):
    """What one step of a trainer gives.

    Attributes:
        params: The new parameters.
        state: The trainer's new state.
        loss: The batch's loss before the step.
        converged: No step can improve on this batch. Training stops after a whole epoch of them.
    """

    params: Params
    state: Any
    loss: Array
    converged: Array | bool = False


class Trainer(Record):
    """A way to improve parameters. Subclasses write `step`, and `init` if they keep a state.

    Its numbers are pytree leaves, so they can be swept, and changing one compiles nothing.
    """

    full_batch: ClassVar[bool] = False
    """Whether every step needs all the rows."""

    @property
    def name(self) -> str:
        """A short label for reports."""
        return type(self).__name__

    def init(self, params: Params, problem: Problem) -> Any:
        """The trainer's starting state."""
        return ()

    def step(self, params: Params, state: Any, batch: Problem) -> Step:
        """One update from one batch."""
        raise NotImplementedError(f"{type(self).__name__} must define step(params, state, batch).")

    def check(self, problem: Problem, batch_size: int) -> None:
        """Refuse, before anything compiles, a problem that this trainer cannot handle."""

    def report(self, params: Params, state: Any, problem: Problem) -> dict[str, Array]:
        """Numbers about a finished run, for `run.details` and `runs.to_frame()`."""
        return {}

    def settings(self) -> dict[str, Any]:
        """The numbers that can be swept, by name."""
        return {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if not f.metadata}

    def with_settings(self, **values: float) -> Self:
        """A copy with other values for some of its `settings`."""
        return dataclasses.replace(self, **self._checked(values))

    def demands(self, problem: Problem, batch_size: int) -> tuple[int, int]:
        """Roughly the numbers in use during a step, and its multiply-adds for each sample.

        The driver sizes its tiles and its chunks of epochs by them.
        """
        net, weights = problem.net, problem.net.parameter_count
        shapes = [leaf.shape for leaf in jax.tree.leaves(parameter_shapes(net))]
        signals = net.in_size + sum(shape[0] for shape in shapes if shape) // 2 + 1
        return batch_size * problem.ticks * signals + weights, 3 * weights

    def _checked(self, values: dict[str, float]) -> dict[str, float]:
        for name in values:
            choose(f"setting of {type(self).__name__}", name, self.settings())
        return {name: real_number(name, value) for name, value in values.items()}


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
