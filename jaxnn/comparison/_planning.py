"""From the caller's arguments to a checked `Study`. Nothing here trains."""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias, TypeVar

import numpy as np

from jaxnn._checks import choose, positive_number
from jaxnn._numerics import Key, as_key, numpy_generator
from jaxnn.comparison._facts import MAX_ARMS, MAX_RUNS, Facts
from jaxnn.comparison._running import Study
from jaxnn.comparison._scoring import check_own_metric
from jaxnn.comparison._setting import Setting
from jaxnn.comparison._splitting import Splits, make_splits
from jaxnn.comparison._statistics import check_level
from jaxnn.comparison.dataset import Dataset, Options, StudyData, read_dataset
from jaxnn.initializers._lookup import InitializersLike, named_initializers
from jaxnn.initializers.fixed_scale import Uniform
from jaxnn.initializers.initializer import Initializer
from jaxnn.networks.layers import short_name
from jaxnn.networks.network import Network, check_network
from jaxnn.trainers.gradient import TrainerLike, as_trainer
from jaxnn.training._draws import check_size
from jaxnn.training.trainer import Trainer

T = TypeVar("T")
OneOrSeveral: TypeAlias = T | list[T] | Mapping[str, T]
NetworkLike: TypeAlias = Network | Callable[[int, int], Network]
Rates: TypeAlias = float | Iterable[float] | Mapping[str, float | Iterable[float]] | None

_RATE_FACTORS = (0.1, 0.3, 1, 3, 10)


class Ladder(dict[str, Initializer]):
    """The arms of a sweep: one family at these `scales`."""

    scales: list[float | None]


def plan_study(
    net: OneOrSeveral[NetworkLike],
    datasets: dict[str | None, Dataset],
    initializers: InitializersLike,
    trainer: OneOrSeveral[TrainerLike],
    learning_rates: Rates,
    options: Options,
    level: float,
    key: Key,
    method: int,
) -> Study:
    """Cross the data sets with the networks and the trainers."""
    arms = named_initializers(initializers)
    if not 2 <= len(arms) <= MAX_ARMS:
        raise ValueError(f"initializers must hold from 2 to {MAX_ARMS} arms, got {len(arms)}.")
    limits = [arm.limit if isinstance(arm, Uniform) else None for arm in arms.values()]
    scales = initializers.scales if isinstance(initializers, Ladder) else limits
    swept, level = isinstance(initializers, Ladder), check_level(level)
    common = functools.partial(Facts, arms=list(arms), scales=scales, swept=swept, level=level)
    nets = _by_name("net", net, _network_name)
    named = _by_name("trainer", trainer, lambda each: as_trainer(each).name)
    trainers = {name: as_trainer(each) for name, each in named.items()}
    rates = _rate_grids(trainers, learning_rates)

    settings = []
    for data_name, dataset in datasets.items():
        own = options | dataset.options
        try:
            data, networks, splits = _prepare(dataset, own, nets, key, method)
            for net_name, name in itertools.product(networks, trainers):
                names = {"dataset": data_name, "network": net_name, "trainer": name}
                labels = {factor: n for factor, n in names.items() if n is not None}
                settled = functools.partial(common, labels=labels, rates=rates[name])
                setting = Setting(data, splits, networks[net_name], trainers[name], own, settled)
                _check_trainable(setting)
                settings.append(setting)
        except ValueError as error:
            if data_name is None:
                raise
            raise ValueError(f"In the data set {data_name!r}: {error}") from error
    if (runs := sum(setting.facts.runs for setting in settings)) > MAX_RUNS:
        raise ValueError(f"{runs:,} runs pass the limit of {MAX_RUNS:,}. Lower splits or seeds.")
    return Study(arms, settings, as_key(key), method)


def _prepare(
    dataset: Dataset, options: Options, nets: dict[str | None, Any], key: Key, method: int
) -> tuple[StudyData, dict[str | None, Network], Splits]:
    """The networks say how to read the data, or follow its sizes, and then say how to split it."""
    fixed = [check_network("net", net) for net in nets.values() if not _is_recipe(net)]
    channels = [n.out_size if dataset.x is None else n.in_size for n in fixed if n.is_dynamic]
    data = read_dataset(dataset, options, bool(channels) or len(fixed) < len(nets), 1 in channels)
    sizes = data.x.shape[1], data.y.shape[1]
    networks = {
        name: check_network("The result of net", net(*sizes)) if _is_recipe(net) else net
        for name, net in nets.items()
    }
    sequence = any(net.is_dynamic for net in networks.values())
    if not sequence and (options["warmup"] or options["truncate"] is not None):
        raise ValueError("warmup and truncate apply to networks with a state, and this has none.")
    if options["split_by"] is not None:
        choose("split_by", options["split_by"], {"time": True})
    in_order = options["split_by"] == "time" or (sequence and data.bounds is None)
    return data, networks, make_splits(data, options, in_order, numpy_generator(key), method)


def _check_trainable(setting: Setting) -> None:
    facts, first = setting.facts, setting.scaled(0)
    if facts.runs <= MAX_RUNS:  # Otherwise that limit is the one to name.
        check_size(setting.net, math.prod(facts.grid) * facts.seeds_at_once)
    setting.trainer.check(first.job.problem, first.job.rows_per_step)
    check_own_metric(setting, first)


def _by_name(argument: str, given: Any, name_of: Callable[[Any], str]) -> dict[str | None, Any]:
    """A dict or a list by name. A single value has the name None."""
    if isinstance(given, Mapping):
        pairs: list[tuple[str | None, Any]] = [(str(name), each) for name, each in given.items()]
    elif type(given) in (list, tuple):  # An Optax optimizer is a named tuple.
        pairs = [(name_of(each), each) for each in given]
    else:
        return {None: given}
    if not pairs or len(dict(pairs)) < len(pairs):
        raise ValueError(f"{argument} is empty or has a name twice. Pass a dict with your names.")
    return dict(pairs)


def _is_recipe(net: NetworkLike) -> bool:
    """A function of the data's sizes. A model is callable too, but has a network inside."""
    return callable(net) and not isinstance(net, Network) and not hasattr(net, "net")


def _network_name(net: NetworkLike) -> str:
    if _is_recipe(net):
        return str(getattr(net, "__name__", "network"))
    return short_name(check_network("net", net))


def _rate_grids(trainers: dict[str | None, Trainer], given: Rates) -> dict[str | None, list[float]]:
    """For each trainer the caller's rates, or else five around its own."""
    own = {name: each.settings().get("learning_rate") for name, each in trainers.items()}
    tunable = {name: rate for name, rate in own.items() if rate is not None}
    if given is not None and not tunable:
        raise ValueError(
            "learning_rates needs a trainer with a rate to set, such as "
            "jaxnn.Optax(optax.adam, learning_rate=1e-2). Otherwise leave it out."
        )
    asked: Mapping[Any, Any] = (
        given if isinstance(given, Mapping) else dict.fromkeys(tunable, given)
    )
    grids: dict[str | None, list[float]] = {name: [] for name in trainers}
    if unknown := [name for name in asked if name not in tunable]:
        raise ValueError(f"learning_rates names {unknown[0]!r}. Choose from: {list(tunable)}.")
    for name, rate in tunable.items():
        if (rates := asked.get(name)) is None:
            rates = [float(f"{rate * factor:.6g}") for factor in _RATE_FACTORS]
        listed = {positive_number("Each learning rate", r) for r in np.ravel(rates).tolist()}
        if not listed:
            raise ValueError("learning_rates is empty. List at least one.")
        grids[name] = sorted(listed)
    return grids
