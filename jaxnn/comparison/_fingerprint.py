"""Digests of everything that decides a study's runs, by which a folder is known as its own.

A caller's function has no name that could be trusted, so it is known by what it computes: the
operations and constants that JAX traces from it.
"""

import dataclasses
import hashlib
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np

from jaxnn._numerics import Params
from jaxnn._version import __version__
from jaxnn.comparison._folder import WRITER, Folder
from jaxnn.comparison._running import Study
from jaxnn.comparison._scoring import check_own_metric
from jaxnn.comparison._setting import Setting
from jaxnn.initializers.initializer import Initializer
from jaxnn.networks.network import parameter_shapes
from jaxnn.training.problem import Problem
from jaxnn.training.trainer import Trainer

_TRACED = ("initializers", "network, loss or trainer")


def fingerprint(study: Study) -> dict[str, str]:
    """A digest for each thing that a caller may have changed."""
    if study.known_as is not None:
        return study.known_as
    parts: dict[str, list[Any]] = {"key": [jax.random.key_data(study.key)]}
    parts["JAX version"] = [jax.__version__]
    for setting in study.settings:
        for name, values in _parts(study, setting).items():
            parts.setdefault(name, []).extend(values)
    digests = {name: _digest(values) for name, values in parts.items()} | {WRITER: __version__}
    return digests | ({"method": str(study.method)} if study.method > 1 else {})


def recognized(study: Study, folder: Folder) -> Study:
    """The study under the folder's fingerprint, if it is that study in another version of jaxnn.

    That version may reach the same numbers by other operations, so then its runs must come again.
    """
    all_facts, found = folder.read_index()
    digests = fingerprint(study)
    changed = {name for name in digests | found if digests.get(name) != found.get(name)}
    same = changed <= {WRITER} or (
        WRITER in changed
        and changed <= {WRITER, *_TRACED}
        and study.reproduces(folder.read(all_facts))
    )
    return dataclasses.replace(study, known_as=found if same else digests)


def _parts(study: Study, setting: Setting) -> dict[str, list[Any]]:
    """Saved folders hold these names, and digests of values of just these types."""
    data, facts, split = setting.data, setting.facts, setting.scaled(0)
    net, problem = study.drawn_net(setting, split.job), split.job.problem

    def step(trainer: Trainer, params: Params, problem: Problem) -> object:
        return trainer.step(params, trainer.init(params, problem), problem)

    def draw(arm: Initializer, inputs: jax.Array) -> Params:
        return net.init(jax.random.key(0), arm.seeing(inputs) if arm.inputs is None else arm)

    draws = [(_traced(draw, arm, problem.input_rows()), arm) for arm in study.arms.values()]
    return {
        "data": [data.x, data.y, data.bounds, data.classifying],
        "splits": [part for split in setting.splits.each for part in split],
        "seeds": [facts.seeds],
        "initializers": [part for ops, arm in draws for part in (*ops, *jax.tree.leaves(arm))],
        "network, loss or trainer": [
            *_traced(step, setting.trainer, parameter_shapes(net), problem),
            *jax.tree.leaves(setting.trainer),
        ],
        "learning_rates": [tuple(facts.rates)],
        "batch_size": [facts.batch_size],
        "warmup": [setting.warmup],
        "standardize": [setting.standardize],
        "metric": check_own_metric(setting, split),
        "epochs": [facts.epochs],
        "patience": [setting.patience],
        "goal": [facts.goal],
        "names": [facts.labels, facts.arms],
    }


def _traced(function: Callable[..., Any], *arguments: Any) -> list[Any]:
    return list(_operations(jax.make_jaxpr(function)(*arguments)))


def _operations(item: Any) -> Iterator[Any]:
    """A traced program's content, without the names and addresses that its text would hold."""
    if isinstance(item, tuple | list):
        for each in item:
            yield from _operations(each)
    elif hasattr(item, "eqns"):
        yield from getattr(item, "consts", ())
        program = getattr(item, "jaxpr", item)
        numbers = {id(v): n for n, v in enumerate([*program.constvars, *program.invars])}
        for equation in program.eqns:
            yield equation.primitive.name
            yield from (v.val if hasattr(v, "val") else numbers[id(v)] for v in equation.invars)
            for variable in equation.outvars:
                numbers.setdefault(id(variable), len(numbers))
            yield from _operations([v for k, v in sorted(equation.params.items()) if k != "name"])
        yield from (v.val if hasattr(v, "val") else numbers[id(v)] for v in program.outvars)
    elif isinstance(item, int | float | str | np.dtype):
        yield item


def _digest(values: list[Any]) -> str:
    digest = hashlib.sha256()
    for value in values:
        if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
            value = jax.random.key_data(value)
        if hasattr(value, "__array__"):
            array = np.ascontiguousarray(value)
            digest.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
        else:
            digest.update(f"{value!r};".encode())
    return digest.hexdigest()
