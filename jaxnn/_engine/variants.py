"""Trainers and data that differ between members, in the form that one program takes for all."""

from collections.abc import Callable, Sequence
from dataclasses import field
from numbers import Real
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import numpy as np
from jax import Array, lax

from jaxnn._numerics import Params
from jaxnn._struct import STATIC
from jaxnn.training.problem import Problem
from jaxnn.training.trainer import Step, Trainer, TrainerState

MAX_SWITCHED = 64

T = TypeVar("T")
OwnLeaves = list[np.ndarray | None]
"""For each leaf of some tree: the members' own, stacked, or None where they share it."""


class PerMember(NamedTuple, Generic[T]):
    """Member i gets `variants[which[i]]`."""

    variants: Sequence[T]
    which: np.ndarray


def per_member(value: T | PerMember[T], members: int) -> PerMember[T]:
    """`value`, or the same one for all members."""
    return value if isinstance(value, PerMember) else PerMember([value], np.zeros(members, int))


def own_leaves(variants: Sequence[Any], which: np.ndarray) -> OwnLeaves:
    """An array that is the same object in all `variants` stays shared, and is never copied."""
    columns = zip(*map(jax.tree.leaves, variants), strict=True)
    return [None if all(a is each[0] for a in each) else np.stack(each)[which] for each in columns]


def with_own_leaves(shared: T, own: OwnLeaves) -> T:
    """One member's variant."""
    leaves, structure = jax.tree.flatten(shared)
    return jax.tree.unflatten(
        structure, [a if b is None else b for a, b in zip(leaves, own, strict=True)]
    )


def with_trainers(
    trainers: PerMember[Trainer], dtype: np.dtype, attempt: Callable[[Trainer], T]
) -> T:
    """`attempt(trainer)`, for a single trainer whose leaves have a member axis.

    Its settings are traced if they can be. Some trainers need plain values, as Optax's warm-up
    schedules do, and then each variant is compiled.
    """
    variants, which = trainers
    failure = None
    if all(isinstance(a, Real | np.ndarray | Array) for a in jax.tree.leaves(variants[0])):
        try:
            return attempt(jax.tree.map(lambda *values: np.array(values, dtype)[which], *variants))
        except TypeError as error:  # All of JAX's complaints about tracers are of this kind.
            failure = error
    if len(variants) > MAX_SWITCHED:
        raise ValueError(
            f"{variants[0].name} cannot run with traced settings, so each of the {len(variants)} "
            f"would be compiled. Sweep at most {MAX_SWITCHED}."
        ) from failure
    return attempt(_Switched(tuple(variants), which.astype(np.int32)))


class _Switched(Trainer):
    variants: tuple[Trainer, ...] = field(metadata=STATIC)
    which: Array | np.ndarray

    def init(self, params: Params, problem: Problem) -> TrainerState:
        return lax.switch(self.which, [each.init for each in self.variants], params, problem)

    def step(self, params: Params, state: TrainerState, batch: Problem) -> Step:
        return lax.switch(self.which, [each.step for each in self.variants], params, state, batch)

    def report(self, params: Params, state: TrainerState, problem: Problem) -> dict[str, Array]:
        reports = [each.report for each in self.variants]
        return lax.switch(self.which, reports, params, state, problem)
