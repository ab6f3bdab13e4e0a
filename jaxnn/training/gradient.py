"""Gradient descent with any Optax optimizer."""

from collections.abc import Callable
from dataclasses import field
from numbers import Real
from typing import Any, Self, TypeAlias

import jax
import optax

from jaxnn.checks import positive_number, real_number
from jaxnn.numerics import Params
from jaxnn.records import STATIC
from jaxnn.training.problem import Problem
from jaxnn.training.trainer import Step, Trainer, refuse_hard_limits


class Optax(Trainer):
    """Backpropagation with an Optax optimizer: `Optax(optax.adam, learning_rate=1e-2)`.

    Given like this, as a function and its arguments, the float arguments can be swept, and
    changing them compiles nothing again. A ready optimizer such as `optax.adam(1e-2)` works too.
    """

    optimizer: Any = field(metadata=STATIC)
    options: tuple[tuple[str, Any], ...] = field(metadata=STATIC)
    numbers: dict[str, Any]

    def __init__(
        self, optimizer: Callable[..., Any] | optax.GradientTransformation, **arguments: Any
    ) -> None:
        numbers = {
            name: real_number(name, value)
            for name, value in arguments.items()
            if _is_float(value) or (name == "learning_rate" and isinstance(value, Real))
        }
        positive_number("learning_rate", numbers.get("learning_rate", 0), or_zero=True)
        options = tuple(sorted(item for item in arguments.items() if item[0] not in numbers))
        vars(self).update(optimizer=optimizer, options=options, numbers=numbers)
        if not callable(optimizer) and (arguments or not hasattr(optimizer, "update")):
            raise TypeError(
                "Write Optax(optax.adam, learning_rate=1e-2): a function, then keywords."
            )
        self._build()

    @property
    def name(self) -> str:
        return str(getattr(self.optimizer, "__name__", "optax"))

    def init(self, params: Params, problem: Problem) -> Any:
        return self._build().init(params)

    def step(self, params: Params, state: Any, batch: Problem) -> Step:
        loss, gradient = jax.value_and_grad(batch.cost)(params)
        # Line searches and plateau schedules ask for the extra arguments; the rest ignore them.
        updates, state = self._build().update(
            gradient, state, params, value=loss, grad=gradient, value_fn=batch.cost
        )
        return Step(optax.apply_updates(params, updates), state, loss)

    def check(self, problem: Problem, batch_size: int) -> None:
        refuse_hard_limits(problem.net)

    def settings(self) -> dict[str, Any]:
        return dict(self.numbers)

    def with_settings(self, **values: float) -> Self:
        if not callable(self.optimizer):
            raise ValueError(
                "A ready optimizer hides its settings. To vary them, write the trainer as "
                "jaxnn.Optax(optax.adam, learning_rate=1e-2)."
            )
        floats = {name: real_number(name, value) for name, value in values.items()}
        return type(self)(self.optimizer, **dict(self.options) | self.numbers | floats)

    def __repr__(self) -> str:
        arguments = [f"{name}={value!r}" for name, value in [*self.numbers.items(), *self.options]]
        return f"Optax({', '.join([self.name, *arguments])})"

    def _build(self) -> optax.GradientTransformationExtraArgs:
        optimizer = self.optimizer
        if callable(optimizer):
            optimizer = optimizer(**dict(self.options), **self.numbers)
        return optax.with_extra_args_support(optimizer)


TrainerLike: TypeAlias = Trainer | optax.GradientTransformation | None


def _is_float(value: Any) -> bool:
    return isinstance(value, float) or (
        getattr(value, "shape", None) == () and value.dtype.kind == "f"
    )


def as_trainer(trainer: TrainerLike) -> Trainer:
    """A `Trainer` from a plain Optax optimizer. None gives Adam at a rate of 0.01."""
    if trainer is None:
        return Optax(optax.adam, learning_rate=1e-2)
    if isinstance(trainer, optax.GradientTransformation | optax.MultiSteps):
        return Optax(trainer)
    if not isinstance(trainer, Trainer):
        raise TypeError(
            "trainer must be an optimizer such as optax.adam(1e-2), or a trainer such as "
            f"jaxnn.LevenbergMarquardt(), got {trainer!r}."
        )
    return trainer
