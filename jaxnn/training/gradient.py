"""Gradient descent with any Optax optimizer."""

import functools
from collections.abc import Callable
from dataclasses import field
from numbers import Real
from typing import Any, Self, TypeAlias

import jax
import jax.numpy as jnp
import optax

from jaxnn.checks import positive_number, real_number
from jaxnn.networks.protocol import Network, parameter_shapes
from jaxnn.numerics import Params
from jaxnn.records import STATIC
from jaxnn.training.iterates import Iterate, answer, parts_of, with_point
from jaxnn.training.problem import Problem
from jaxnn.training.trainer import Step, Trainer, refuse_hard_limits

_MOST_BRANCHES = 64


class Optax(Trainer):
    """Backpropagation with an Optax optimizer: `Optax(optax.adam, learning_rate=1e-2)`.

    Given like this, as a function and its arguments, the float arguments can be swept, and
    changing them compiles nothing again. A ready optimizer such as `optax.adam(1e-2)` works too.

    Attributes:
        branches: For a function that cannot take traced numbers, every set of them in the
            population. An optimizer is built from each set, and a member picks its own.
    """

    optimizer: Any = field(metadata=STATIC)
    options: tuple[tuple[str, Any], ...] = field(metadata=STATIC)
    numbers: dict[str, Any]
    branches: tuple[tuple[tuple[str, float], ...], ...] = field(metadata=STATIC)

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
        vars(self).update(optimizer=optimizer, options=options, numbers=numbers, branches=())
        if not callable(optimizer) and (arguments or not hasattr(optimizer, "update")):
            raise TypeError(
                "Write Optax(optax.adam, learning_rate=1e-2): a function, then keywords."
            )
        if not _is_hashable(options):  # A key or a mask: programs are then looked up by identity.
            bound = functools.update_wrapper(
                functools.partial(optimizer, **dict(options)), optimizer
            )
            vars(self).update(optimizer=bound, options=())
        self._build(numbers)

    @property
    def name(self) -> str:
        return str(getattr(self.optimizer, "__name__", "optax"))

    def init(self, params: Params, problem: Problem) -> Any:
        return self._with_optimizer(_init, params)

    def step(self, params: Params, state: Any, batch: Problem) -> Step:
        return self._with_optimizer(functools.partial(_descend, batch.cost), params, state)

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

    def _build(self, numbers: dict[str, Any]) -> optax.GradientTransformationExtraArgs:
        optimizer = self.optimizer
        if callable(optimizer):
            optimizer = optimizer(**dict(self.options), **numbers)
        return optax.with_extra_args_support(optimizer)

    def _with_optimizer(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """`function(*arguments, optimizer)`."""
        if not self.branches:
            return function(*arguments, optimizer=self._build(self.numbers))
        optimizers = [self._build(dict(numbers)) for numbers in self.branches]
        is_own = jnp.array([[self.numbers[k] == v for k, v in each] for each in self.branches])
        calls = [functools.partial(function, optimizer=each) for each in optimizers]
        return jax.lax.switch(is_own.all(axis=1).argmax(), calls, *arguments)


def _init(params: Params, optimizer: Any) -> Any:
    point = with_point(state := optimizer.init(params), params)
    if parts_of(state, optax.contrib.DifferentiallyPrivateAggregateState):
        raise ValueError(
            "Differentially private optimizers need a gradient for each example, and batches drawn "
            "as their guarantee assumes. jaxnn gives neither. Use net.apply in a loop of your own."
        )
    return point


def _descend(cost: Callable[[Params], Any], params: Params, state: Any, optimizer: Any) -> Step:
    has_own_point = isinstance(state, Iterate)
    point, state = state if has_own_point else (params, state)
    here = point.fast if isinstance(point, optax.LookaheadParams) else point
    loss, gradient = jax.value_and_grad(cost)(here)
    # Line searches and plateau schedules ask for the first three, and refuse any others.
    extras = {"value": loss, "grad": gradient, "value_fn": cost}
    if parts_of(state, optax.contrib.SophiaState):
        extras["obj_fn"] = cost
    if parts_of(state, optax.contrib.SAMState):
        extras = {"grad_fn": lambda params, _: jax.grad(cost)(params)}
    updates, state = optimizer.update(gradient, state, point, **extras)
    point = optax.apply_updates(point, updates)
    if has_own_point:
        return Step(answer(point, state), Iterate(point, state), loss)
    return Step(point, state, loss)


def ready_for_tracing(trainers: list[Trainer], net: Network) -> list[Trainer]:
    """The variants of one trainer, with `branches` if its optimizer needs plain numbers."""
    variants = [trainer for trainer in trainers if isinstance(trainer, Optax) and trainer.numbers]
    if not variants or _takes_tracers(jax.tree.structure(variants[0]), net):
        return trainers
    branches = tuple(dict.fromkeys(tuple(each.numbers.items()) for each in variants))
    if len(branches) > _MOST_BRANCHES:
        raise ValueError(
            f"{variants[0].name} needs its arguments as plain numbers, so each of the "
            f"{len(branches)} settings would be compiled. Sweep at most {_MOST_BRANCHES}."
        )
    return [each.replace(branches=branches) for each in variants]


def without_branches(trainer: Trainer) -> Trainer:
    return trainer.replace(branches=()) if isinstance(trainer, Optax) else trainer


@functools.lru_cache(maxsize=64)
def _takes_tracers(structure: Any, net: Network) -> bool:
    def one_step(numbers: list[Any], params: Params) -> Step:
        trainer = structure.unflatten(numbers)
        optimizer = trainer._build(trainer.numbers)
        return _descend(optax.tree.sum, params, _init(params, optimizer), optimizer)

    try:
        jax.eval_shape(one_step, [1.0] * structure.num_leaves, parameter_shapes(net))
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError):
        return False
    return True


def _is_hashable(value: Any) -> bool:
    try:
        hash(value)
    except TypeError:
        return False
    return True


TrainerLike: TypeAlias = Trainer | optax.GradientTransformation | None


def _is_float(value: Any) -> bool:
    return isinstance(value, float) or (
        getattr(value, "shape", None) == () and jnp.issubdtype(value.dtype, jnp.floating)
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
