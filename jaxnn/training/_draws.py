"""A population's start: a member for each initializer, swept setting and seed."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import field, replace
from numbers import Integral

import jax
import numpy as np
from jax import Array

from jaxnn._checks import whole_number
from jaxnn._engine.chunk import each_member
from jaxnn._engine.stored_keys import store_keys, vmap_changes_draws
from jaxnn._engine.tiles import Tiling
from jaxnn._engine.variants import PerMember
from jaxnn._numerics import Key, Params, as_key
from jaxnn._struct import STATIC, Struct
from jaxnn.initializers._lookup import InitializersLike, named_initializers
from jaxnn.initializers.initializer import Initializer
from jaxnn.networks.network import Network
from jaxnn.training._members import Members, compile_ahead
from jaxnn.training.loop import Job
from jaxnn.training.problem import Problem
from jaxnn.training.trainer import Trainer

MAX_MEMBERS = 10_000_000
MAX_WEIGHTS = 500_000_000

Sweep = Mapping[str, Iterable[float]]


def draw_grid(
    net: Network,
    job: Job,
    trainer: Trainer,
    initializers: InitializersLike,
    sweep: Sweep | None,
    seeds: int | Iterable[int],
    key: Key,
) -> tuple[Members, PerMember[Trainer]]:
    """Labelled members and their trainers, ordered by initializer, then setting, then seed."""
    arms, variants = named_initializers(initializers), _swept(trainer, sweep or {})
    listed = _check_seeds(seeds)
    check_size(net, len(arms) * len(variants) * len(listed))
    arm, variant, seed = np.indices((len(arms), len(variants), len(listed))).reshape(3, -1)
    numbers = np.array(listed, np.int64)
    labels = {"initializer": np.array(list(arms), object)[arm]}
    for name in sweep or {}:
        labels[name] = np.array([each.settings()[name] for each in variants])[variant]
    labels["seed"] = numbers[seed]

    trainers = PerMember(variants, variant)
    meanwhile = functools.partial(compile_ahead, net, job, trainers)
    draws = [
        draw_members(net, job.problem, each, key, numbers, meanwhile) for each in arms.values()
    ]
    members = Members.joined([draw for draw in draws for _ in variants])
    return members.replace(labels=labels), trainers


def draw_members(
    net: Network,
    problem: Problem,
    initializer: Initializer,
    key: Key,
    seeds: np.ndarray,
    meanwhile: Callable[[], None] | None = None,
) -> Members:
    """A member for each seed. Whatever starts from data sees the inputs of `problem`.

    `meanwhile` is called if the draw has to be compiled, and for as long as that takes.
    """
    numbers = net.parameter_count + 1
    adapts = initializer.uses_inputs or any(block.uses_inputs for block in net.primitives())
    if adapts and initializer.inputs is None:
        initializer = initializer.replace(inputs=problem.input_rows())
        numbers += len(initializer.inputs) * math.isqrt(numbers)
    refuse_other_randomness(net, initializer)
    draw = jax.device_get(store_keys(_Draw(net, initializer, as_key(key))))
    tiling = replace(Tiling.plan(len(seeds), numbers, brief=True), meanwhile=meanwhile)
    params, keys = tiling.map(_draw_tile, draw, seeds.astype(np.uint32))
    params = jax.tree.map(lambda leaf: leaf.astype(problem.x.dtype, copy=False), params)
    return Members(net, params, keys=np.asarray(keys))


def member_key(key: Key, seed: int | Array) -> Array:
    """The key from which the member with this seed draws its weights and its batch order."""
    return jax.random.fold_in(as_key(key), seed)


def refuse_other_randomness(net: Network, initializer: Initializer) -> None:
    """NumPy's random numbers would be compiled in as constants, the same for every seed."""
    if initializer.is_built_in:
        return
    first, second = (
        jax.make_jaxpr(lambda key: net.init(key, initializer))(as_key(0)) for _ in range(2)
    )
    if not all(map(np.array_equal, first.consts, second.consts)):
        raise ValueError(
            f"The initializer {initializer.name} gives different numbers for one key, so it does "
            "not draw from its key. Use jax.random in place of np.random."
        )


class _Draw(Struct):
    net: Network = field(metadata=STATIC)
    initializer: Initializer
    key: Array


def _draw_tile(shared: _Draw, seeds: Array) -> tuple[Params, Array]:
    def one(seed: Array) -> tuple[Params, Array]:
        key = member_key(shared.key, seed)
        return shared.net.init(key, shared.initializer), jax.random.key_data(key)

    return each_member(one, seeds, in_turn=vmap_changes_draws(shared.key))


def check_size(net: Network, members: int) -> None:
    """Refuse a population whose weights and optimizer state would not fit in memory."""
    if members > MAX_MEMBERS or members * net.parameter_count > MAX_WEIGHTS:
        raise ValueError(
            f"{members:,} members of {net.parameter_count:,} parameters pass the limit of "
            f"{MAX_MEMBERS:,} members or {MAX_WEIGHTS:,} weights. Split the seeds over several "
            "calls, with seeds=range(first, last)."
        )


def _check_seeds(seeds: int | Iterable[int]) -> range | list[int]:
    if not isinstance(seeds, Iterable):
        return range(whole_number("seeds", seeds))
    listed = seeds if isinstance(seeds, range) else list(seeds)
    ends = [*listed[:1], *listed[-1:]] if isinstance(listed, range) else listed
    if not listed or not all(isinstance(s, Integral) and 0 <= int(s) < 2**32 for s in ends):
        raise ValueError("seeds must be a count, or list whole numbers from 0 to 2**32 - 1.")
    return listed


def _swept(trainer: Trainer, sweep: Sweep) -> list[Trainer]:
    """A trainer for each combination of the swept values, the last name varying fastest."""
    if not sweep:
        return [trainer]
    lists = [np.asarray(values) for values in sweep.values()]
    for name, values in zip(sweep, lists, strict=True):
        if values.ndim != 1 or not len(values):
            raise ValueError(f"sweep[{name!r}] must list at least one number, got {sweep[name]!r}.")
    if (count := math.prod(map(len, lists))) > MAX_MEMBERS:
        raise ValueError(f"sweep has {count:,} combinations; the limit is {MAX_MEMBERS:,}.")
    combinations = itertools.product(*(values.tolist() for values in lists))
    return [trainer.with_settings(**dict(zip(sweep, each, strict=True))) for each in combinations]
