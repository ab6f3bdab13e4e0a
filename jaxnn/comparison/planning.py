"""From the caller's arguments to a checked `Study`. Nothing here trains."""

import dataclasses
from typing import Any

from jaxnn._checks import choose, positive_number, real_number, whole_number
from jaxnn._data.tables import require_aligned
from jaxnn._numerics import Key, as_key, numpy_generator
from jaxnn.comparison.data import Data, Dataset, Options, encode
from jaxnn.comparison.factors import (
    by_name,
    datasets_of,
    is_recipe,
    network_name,
    rate_grids,
    trainer_name,
)
from jaxnn.comparison.metrics import check_own_metric, metric_names
from jaxnn.comparison.outcomes import MAX_ARMS, MAX_RUNS, Design
from jaxnn.comparison.setting import Setting
from jaxnn.comparison.splits import Splits, make_splits
from jaxnn.comparison.statistics import check_level
from jaxnn.comparison.study import Study
from jaxnn.initializers.fixed_scale import Uniform
from jaxnn.initializers.initializer import Initializer
from jaxnn.initializers.lookup import named_initializers
from jaxnn.losses import as_loss, cross_entropy
from jaxnn.models.recordings import holds_records
from jaxnn.networks.network import Network, check_network
from jaxnn.trainers.gradient import as_trainer
from jaxnn.training._draws import check_size
from jaxnn.training._logits import on_logits
from jaxnn.training.loop import NEVER
from jaxnn.training.results import check_patience
from jaxnn.training.trainer import Trainer


class Ladder(dict[str, Initializer]):
    """The arms of a sweep: one family at these `scales`."""

    scales: list[float]


def plan_study(
    net: Any,
    x: Any,
    y: Any,
    initializers: Any,
    trainer: Any,
    learning_rates: Any,
    options: Options,
    level: float,
    key: Key,
    method: int,
) -> Study:
    """Cross the data sets with the networks and the trainers."""
    arms = named_initializers(initializers)
    if not 2 <= len(arms) <= MAX_ARMS:
        raise ValueError(f"initializers must hold from 2 to {MAX_ARMS} arms, got {len(arms)}.")
    swept = isinstance(initializers, Ladder)
    limits = [arm.limit if isinstance(arm, Uniform) else None for arm in arms.values()]
    common = {"arms": list(arms), "scales": initializers.scales if swept else limits}
    common |= {"swept": swept, "level": check_level(level)}
    nets = by_name("net", net, network_name)
    trainers = by_name("trainer", trainer, trainer_name)
    trainers = {name: as_trainer(each) for name, each in trainers.items()}
    rates = rate_grids(trainers, learning_rates)

    settings, designs = [], []
    for data_name, dataset in datasets_of(x, y).items():
        own = dataclasses.replace(options, **dataset.options)
        try:
            data, networks, splits = _prepare(dataset, own, nets, key, method)
            for net_name, network in networks.items():
                for name, each in trainers.items():
                    setting = _setting(data, splits, network, each, rates[name], own, len(arms))
                    names = {"dataset": data_name, "network": net_name, "trainer": name}
                    labels = {factor: n for factor, n in names.items() if n is not None}
                    settings.append(setting)
                    designs.append(_design(setting, network, labels, own, common))
        except ValueError as error:
            if data_name is None:
                raise
            raise ValueError(f"In the data set {data_name!r}: {error}") from error
    runs = sum(design.runs for design in designs)
    if runs > MAX_RUNS:
        raise ValueError(f"{runs:,} runs pass the limit of {MAX_RUNS:,}. Lower splits or seeds.")
    return Study(arms, settings, designs, as_key(key), method)


def _prepare(
    dataset: Dataset, options: Options, nets: dict[Any, Any], key: Key, method: int
) -> tuple[Data, dict[Any, Network], Splits]:
    fixed = [check_network("net", net) for net in nets.values() if not is_recipe(net)]
    dynamic = [net for net in fixed if net.is_dynamic]
    lead, size = (dataset.y, "out_size") if dataset.x is None else (dataset.x, "in_size")
    one_channel = any(getattr(net, size) == 1 for net in dynamic)
    records = (bool(dynamic) or len(fixed) < len(nets)) and holds_records(lead, one_channel)
    classifying = as_loss(options.loss).classifies or options.metric == "error_rate"
    data = encode(dataset.x, dataset.y, classifying=classifying, records=records)
    require_aligned({"x": dataset.x, "groups": options.groups})
    require_aligned({"y": dataset.y, "groups": options.groups})

    sizes = data.x.shape[1], data.y.shape[1]
    networks = {
        name: check_network("The result of net", net(*sizes)) if is_recipe(net) else net
        for name, net in nets.items()
    }
    sequence = any(net.is_dynamic for net in networks.values())
    if not sequence and (options.warmup or options.truncate is not None):
        raise ValueError("warmup and truncate apply to networks with a state, and this has none.")
    if options.split_by is not None:
        choose("split_by", options.split_by, {"time": True})
    in_order = options.split_by == "time" or (sequence and not records)
    random = numpy_generator(key)
    splits = make_splits(data, options.splits, options.groups, in_order, random, method == 1)
    return data, networks, splits


def _check_sizes(net: Network, data: Data) -> None:
    inputs, outputs = data.x.shape[1], data.y.shape[1]
    if net.in_size != inputs:
        raise ValueError(
            f"x gives {inputs} inputs, but the network takes {net.in_size}. A text column gives "
            "one for each of its values. Change the network's size, or let it follow the data: "
            "net=lambda inputs, outputs: jaxnn.mlp([inputs, 16, outputs])."
        )
    if net.out_size == outputs or (data.classes is not None and (net.out_size, outputs) == (1, 2)):
        return
    what = "column(s)" if data.classes is None else "classes"
    hint = "" if data.classifying or outputs > 1 else " For labels, pass loss='cross_entropy'."
    raise ValueError(
        f"y has {outputs} {what}, but the network has {net.out_size} output(s). Give it "
        f"{outputs}.{hint}"
    )


def _setting(
    data: Data,
    splits: Splits,
    network: Network,
    trainer: Trainer,
    rates: tuple[float, ...],
    options: Options,
    arms: int,
) -> Setting:
    _check_sizes(network, data)
    if not network.parameter_count:
        raise ValueError("This network has no parameters to train. Add a layer to it.")
    net, loss = on_logits(network, as_loss(options.loss))
    if loss == cross_entropy and data.classes is None:
        raise ValueError("The rows of y do not add up to 1. Pass loss='binary_cross_entropy'.")
    if options.patience is not None and not splits.held_out:
        raise ValueError("patience watches validation rows, and splits=None has none. Use goal.")
    default_seeds = 5 if len(splits.each) > 1 else 100
    seeds = default_seeds if options.seeds is None else options.seeds
    seeds = whole_number("seeds", seeds, 1 if len(splits.each) > 1 else 2)
    check_size(net, arms * max(1, len(rates)) * min(seeds, default_seeds * 10))
    batch_size = options.batch_size
    if batch_size not in (None, "auto"):
        batch_size = whole_number("batch_size", batch_size)
    stopping = {
        "epochs": min(whole_number("epochs", options.epochs), NEVER),
        "patience": check_patience(options.patience, splits),
        "goal": None if options.goal is None else real_number("goal", options.goal),
    }
    truncates = options.truncate is not None and net.is_dynamic
    setting = Setting(
        *(data, splits, net, loss, trainer, rates, seeds),
        batch_size=None if trainer.full_batch else batch_size,
        stopping=stopping,
        warmup=whole_number("warmup", options.warmup, 0),
        truncate=whole_number("truncate", options.truncate) if truncates else None,
        standardize=bool(options.standardize),
        own_metric=options.metric if callable(options.metric) else None,
    )
    fold = setting.fold(0)
    trainer.check(fold.job.problem, fold.job.rows_per_step)
    if setting.own_metric is not None:
        check_own_metric(setting, fold)
    return setting


def _design(
    setting: Setting, network: Network, labels: dict[str, str], options: Options, common: Any
) -> Design:
    data, splits, metrics = setting.data, setting.splits, metric_names(setting)
    metric = metrics[0] if options.metric is None or callable(options.metric) else options.metric
    choose("metric for this study", metric, dict.fromkeys(metrics))
    size = f"{len(data.y):,} rows" if data.bounds is None else f"{data.units:,} records"
    size += "" if data.classes is None else f" in {len(data.classes)} classes"
    about = {"data": size, "network": network_name(network), "loss": setting.loss.name}
    about |= {"copies": splits.copies} if splits.copies else {}
    margin = options.margin
    return Design(
        labels=labels,
        about=about | {"trainer": trainer_name(setting.trainer)},
        splitting=splits.description,
        rates=list(setting.rates),
        splits=len(splits.each),
        seeds=setting.seeds,
        epochs=setting.stopping["epochs"],
        batch_size=setting.rows_per_step,
        goal=setting.stopping["goal"],
        overlap=splits.overlap,
        held_out=splits.held_out,
        same_test_rows=splits.reuse_test_rows,
        metrics=metrics,
        metric=metric,
        margin=None if margin is None else positive_number("margin", margin, or_zero=True),
        **common,
    )
