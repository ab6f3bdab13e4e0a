"""Backpropagation: Hagan et al., *Neural Network Design*, chapter 11, with any Optax optimizer."""

import functools
from collections.abc import Callable
from dataclasses import field
from numbers import Real
from typing import Any, Self, TypeAlias

import jax
import jax.numpy as jnp
import optax

from jaxnn._checks import positive_setting, real_setting
from jaxnn._numerics import Params
from jaxnn._struct import STATIC
from jaxnn.trainers import _optimizers
from jaxnn.training.problem import Problem
from jaxnn.training.trainer import Step, Trainer, refuse_hard_limits


class Optax(Trainer):
    """Backpropagation with an Optax optimizer. With `optax.sgd` it is the book's steepest descent:

        w ← w - learning_rate·∂F/∂w

    Given as a function and its arguments, the float arguments can be swept, and changing them
    compiles nothing again. A ready optimizer such as `optax.adam(1e-2)` works too.

    References:
        Hagan, Demuth, Beale and De Jesús, *Neural Network Design*, 2nd edition, chapter 11.

    Examples:
        >>> net, descent = jaxnn.Dense(1, 1, bias=False), jaxnn.Optax(optax.sgd, learning_rate=0.1)
        >>> run = jaxnn.train(net, {"weight": [[0]]}, [1], [1], trainer=descent, epochs=1)
        >>> print(run.params["weight"])  # 0 - 0.1·∂(1 - w)²/∂w
        [[0.2]]
    """

    optimizer: Any = field(metadata=STATIC)
    options: tuple[tuple[str, Any], ...] = field(metadata=STATIC)
    numbers: dict[str, float]

    def __init__(
        self, optimizer: Callable[..., Any] | optax.GradientTransformation, **arguments: Any
    ) -> None:
        if not callable(optimizer) and (arguments or not hasattr(optimizer, "update")):
            raise TypeError(
                "Write Optax(optax.adam, learning_rate=1e-2): a function, then keywords."
            )
        numbers = {name: value for name, value in arguments.items() if _is_number(name, value)}
        options = tuple(sorted(item for item in arguments.items() if item[0] not in numbers))
        try:
            hash(options)
        except TypeError:  # A key or a mask. Programs are then looked up by identity.
            bound = functools.partial(optimizer, **dict(options))  # type: ignore[arg-type]
            optimizer, options = functools.update_wrapper(bound, optimizer), ()  # type: ignore[arg-type]
        vars(self).update(optimizer=optimizer, options=options, numbers=numbers)
        self.__post_init__()

    def __post_init__(self) -> None:
        vars(self)["numbers"] = {name: real_setting(name, v) for name, v in self.numbers.items()}
        positive_setting("learning_rate", self.numbers.get("learning_rate", 0), or_zero=True)
        self._build()

    @property
    def name(self) -> str:
        return str(getattr(self.optimizer, "__name__", "optax"))

    def init(self, params: Params, problem: Problem) -> optax.OptState:
        return _optimizers.start(self._build(), params)

    def step(self, params: Params, state: optax.OptState, batch: Problem) -> Step:
        loss, gradient = jax.value_and_grad(batch.cost)(_optimizers.gradient_point(params, state))
        params, state = _optimizers.update(self._build(), params, state, gradient, loss, batch.cost)
        return Step(params, state, loss)

    def check(self, problem: Problem, batch_size: int) -> None:
        refuse_hard_limits(problem.net)

    def settings(self) -> dict[str, float]:
        return dict(self.numbers)

    def with_settings(self, **values: float) -> Self:
        if not callable(self.optimizer):
            raise ValueError(
                "A ready optimizer hides its settings. To vary them, write the trainer as "
                "jaxnn.Optax(optax.adam, learning_rate=1e-2)."
            )
        options = tuple(item for item in self.options if item[0] not in values)
        return self.replace(options=options, numbers=self.numbers | values)

    def __repr__(self) -> str:
        arguments = [f"{name}={value!r}" for name, value in [*self.numbers.items(), *self.options]]
        return f"Optax({', '.join([self.name, *arguments])})"

    def _build(self) -> optax.GradientTransformationExtraArgs:
        optimizer = self.optimizer
        if callable(optimizer):
            optimizer = optimizer(**dict(self.options), **self.numbers)
        return optax.with_extra_args_support(optimizer)


TrainerLike: TypeAlias = Trainer | optax.GradientTransformation | None


def _is_number(name: str, value: object) -> bool:
    """Whether it is a float. Other whole numbers than the rate are counts, and stay static."""
    if getattr(value, "shape", None) == () and name != "learning_rate":
        return bool(jnp.issubdtype(jnp.result_type(value), jnp.floating))
    return isinstance(value, Real | jax.Array if name == "learning_rate" else float)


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
