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

from jaxnn.comparison.folder import Folder
from jaxnn.comparison.metrics import check_own_metric
from jaxnn.comparison.setting import Setting
from jaxnn.comparison.study import Study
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
    for setting, design in zip(study.settings, study.designs, strict=True):
        for name, values in _parts(setting, study.arms).items():
            parts.setdefault(name, []).extend(values)
        parts.setdefault("names", []).extend([design.labels, design.arms])
    digests = {name: _digest(values) for name, values in parts.items()}
    return digests | ({"method": str(study.method)} if study.method > 1 else {})


def recognized(study: Study, folder: Folder) -> Study:
    """The study under the folder's fingerprint, if only the traces differ and its runs come again.

    Another version of jaxnn may reach the same numbers by other operations.
    """
    designs, found = folder.read_index()
    digests = fingerprint(study)
    same = digests == found or (
        digests | {name: found.get(name) for name in _TRACED} == found
        and study.reproduces(folder.read(designs))
    )
    return dataclasses.replace(study, known_as=found if same else digests)


def _parts(setting: Setting, arms: dict[str, Initializer]) -> dict[str, list[Any]]:
    data, fold = setting.data, setting.fold(0)
    net, problem = setting.net, fold.job.problem
    params = parameter_shapes(net)

    def step(trainer: Trainer, params: Any, problem: Problem) -> Any:
        return trainer.step(params, trainer.init(params, problem), problem)

    def draw(arm: Initializer, inputs: Any) -> Any:
        return net.init(jax.random.key(0), arm.seeing(inputs) if arm.inputs is None else arm)

    draws = [(_traced(draw, arm, problem.input_rows()), arm) for arm in arms.values()]
    return {
        "data": [data.x, data.y, data.bounds, data.classifying],
        "splits": [part for split in setting.splits.each for part in split],
        "seeds": [setting.seeds],
        "initializers": [part for ops, arm in draws for part in (*ops, *jax.tree.leaves(arm))],
        "network, loss or trainer": [
            *_traced(step, setting.trainer, params, problem),
            *jax.tree.leaves(setting.trainer),
        ],
        "learning_rates": [setting.rates],
        "batch_size": [setting.rows_per_step],
        "warmup": [setting.warmup],
        "standardize": [setting.standardize],
        "metric": [] if setting.own_metric is None else check_own_metric(setting, fold),
        **{name: [value] for name, value in setting.stopping.items()},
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
