"""Who is in a population: initializers x swept settings x seeds, with their starting weights."""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import field
from numbers import Integral
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxnn.checks import whole_number
from jaxnn.initializers.protocol import Initializer
from jaxnn.networks.protocol import Network
from jaxnn.numerics import Key, Params, as_key
from jaxnn.records import STATIC, Record
from jaxnn.training.problem import Problem
from jaxnn.training.stored_keys import store_keys, vmap_changes_draws
from jaxnn.training.tiles import Tiling
from jaxnn.training.trainer import Trainer

MAX_MEMBERS = 10_000_000
MAX_WEIGHTS = 500_000_000


def check_size(net: Network, members: int) -> None:
    """Refuse a population whose weights and optimizer state would not fit in memory."""
    if members > MAX_MEMBERS or members * net.parameter_count > MAX_WEIGHTS:
        raise ValueError(
            f"{members:,} members of {net.parameter_count:,} parameters pass the limit of "
            f"{MAX_MEMBERS:,} members or {MAX_WEIGHTS:,} weights. Split the seeds over several "
            "calls, with seeds=range(first, last)."
        )


def check_seeds(seeds: int | Iterable[int]) -> range | list[int]:
    """A number of seeds, counted from 0, or the seeds themselves."""
    if not isinstance(seeds, Iterable):
        return range(whole_number("seeds", seeds))
    listed = seeds if isinstance(seeds, range) else list(seeds)
    ends = [*listed[:1], *listed[-1:]] if isinstance(listed, range) else listed
    if not listed or not all(isinstance(s, Integral) and 0 <= int(s) < 2**32 for s in ends):
        raise ValueError("seeds must be a count, or list whole numbers from 0 to 2**32 - 1.")
    return listed


def swept_trainers(trainer: Trainer, sweep: Mapping[str, Any] | None) -> list[Trainer]:
    """A trainer for each combination of the swept values, the last name varying fastest."""
    if not sweep:
        return [trainer]
    for name, values in sweep.items():
        if np.ndim(values) != 1 or not len(values):
            raise ValueError(f"sweep[{name!r}] must list at least one number, got {values!r}.")
    if (count := math.prod(map(len, sweep.values()))) > MAX_MEMBERS:
        raise ValueError(f"sweep has {count:,} combinations; the limit is {MAX_MEMBERS:,}.")
    combinations = itertools.product(*(np.asarray(values).tolist() for values in sweep.values()))
    return [trainer.with_settings(**dict(zip(sweep, each, strict=True))) for each in combinations]


def member_key(key: Key, seed: int | Array) -> Array:
    """The key from which the member with this seed draws its weights and its batch order."""
    return jax.random.fold_in(as_key(key), seed)


class _Draw(Record):
    net: Network = field(metadata=STATIC)
    initializer: Initializer
    key: Array


def _draw(shared: _Draw, seeds: Array) -> tuple[Params, Array]:
    def one(seed: Array) -> tuple[Params, Array]:
        key = member_key(shared.key, seed)
        return shared.net.init(key, shared.initializer), jax.random.key_data(key)

    return jax.lax.map(one, seeds) if vmap_changes_draws(shared.key) else jax.vmap(one)(seeds)


def draw_members(
    net: Network, problem: Problem, initializer: Initializer, key: Key, seeds: np.ndarray
) -> tuple[Params, np.ndarray]:
    """Each seed's starting parameters, and the data of its key."""
    numbers = net.parameter_count + 1
    adapts = any(getattr(part, "uses_inputs", False) for part in (initializer, *net.primitives()))
    if adapts and initializer.inputs is None:
        initializer = initializer.replace(inputs=problem.input_rows())
        numbers += len(initializer.inputs) * math.isqrt(numbers)
    refuse_other_randomness(net, initializer)
    draw = jax.device_get(store_keys(_Draw(net, initializer, as_key(key))))
    tiling = Tiling.plan(len(seeds), numbers, brief=True)
    params, key_data = tiling.map(_draw, draw, seeds.astype(np.uint32))
    params = jax.tree.map(lambda leaf: leaf.astype(problem.x.dtype, copy=False), params)
    return params, np.asarray(key_data)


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
