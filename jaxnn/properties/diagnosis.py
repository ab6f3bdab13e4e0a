"""The properties of one network on the caller's data, layer by layer."""

import html
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxnn import _pandas as pd
from jaxnn._checks import narrowed, whole_number
from jaxnn._data.columns import Columns
from jaxnn._data.samples import read_samples
from jaxnn._numerics import Key, default_float
from jaxnn.initializers._lookup import InitializerLike, as_initializer
from jaxnn.networks.ensemble import Ensemble
from jaxnn.networks.network import Network, check_network
from jaxnn.properties._draws import PROBES, SEEDS, Draws, Sampler
from jaxnn.properties._selection import judge_all, select
from jaxnn.properties._signals import dense_stack
from jaxnn.properties.findings import not_checked
from jaxnn.properties.rules import PropertyLike, Result
from jaxnn.properties.theory import flat_ends, predict_layers

MAX_ROWS = 256
FEWEST_SEEDS = 32
_USUAL_NUMBERS = 32_000_000
MAX_NUMBERS = 256_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """How one initializer starts one network.

    Attributes:
        initializer: The initializer's name.
        seeds: The number of keys behind each figure.
        results: The result of each property that applies, by name.
        broken: Those of the contracts that fail.
        unhealthy: Those of the health properties that fail.
        layers: A row per layer, with means over the keys. `mean_square` is that of the net input,
            and `gradient` the squared gradient norm over the last layer's. Each has its 10th and
            90th percentile (`_low`, `_high`), and in a plain multilayer network its mean-field
            prediction (`_predicted`).
        kinds: "contract" or "health", for every property that was asked for.
        limits: The parts of the network that some properties cannot see.
    """

    initializer: str
    seeds: int
    results: dict[str, Result]
    broken: dict[str, Result]
    unhealthy: dict[str, Result]
    layers: "pd.DataFrame"
    kinds: dict[str, str]
    limits: tuple[str, ...]

    @property
    def skipped(self) -> tuple[str, ...]:
        """The properties that do not apply, such as bounds that were not declared."""
        return tuple(name for name in self.kinds if name not in self.results)

    def __repr__(self) -> str:
        table = self._shown().to_string(float_format="{:.3g}".format, na_rep="")
        return "\n".join([*self._verdicts(), "", table] if len(self.layers) else self._verdicts())

    def _repr_html_(self) -> str:
        verdicts = html.escape("\n".join(self._verdicts()))
        table = self._shown().to_html(float_format="{:.3g}".format, na_rep="")
        return f"<pre>{verdicts}</pre>{table}"

    def _shown(self) -> "pd.DataFrame":
        return self.layers[[name for name in self.layers if not name.endswith(("_low", "_high"))]]

    def _verdicts(self) -> list[str]:
        doubts = {name: each for name, each in self.results.items() if each.verdict != "pass"}
        passed = len(self.results) - len(doubts)
        head = f"{self.initializer} over {self.seeds} keys: {passed} of {len(self.results)} pass."
        lines = [f"  {name} ({each.verdict}): {each}" for name, each in doubts.items()]
        return [head, *lines, *not_checked(self.skipped, self.limits)]


def diagnose(
    net: Network,
    x: Any = None,
    initializer: InitializerLike = None,
    *,
    properties: Iterable[PropertyLike] | PropertyLike = (),
    only: Iterable[str] | str | None = None,
    seeds: int | None = None,
    key: Key = 0,
) -> Diagnosis:
    """Run the contracts and health properties on one network, and measure each layer.

    Args:
        net: The network.
        x: Training inputs as the network will get them, (rows, in); by default standardized
            noise. Up to 256 evenly spaced rows are used, or a dynamic network's first 256 ticks.
        initializer: The initializer; Glorot uniform by default.
        properties: Further properties of your own.
        only: Run just these properties, or just the kind "contract" or "health".
        seeds: The number of keys, from 32 up. The default is 256, or fewer for a large network.
        key: The key into which the seeds are folded, as in `train_many`.

    Examples:
        >>> wide = jaxnn.initializers.uniform(50)
        >>> "saturation" in jaxnn.diagnose(jaxnn.mlp([4, 8, 1]), initializer=wide).unhealthy
        True
    """
    rule, chosen = as_initializer(initializer), select(properties, only)
    rows = _rows(check_network("net", net), x)
    count = affordable_seeds(net, PROBES if rows is None else len(rows), seeds)
    draws = Sampler(rule, key, count).draw(net, rows)
    results = judge_all(chosen, draws)
    failed = [each for each in chosen if getattr(results.get(each.name), "verdict", "") == "fail"]
    broken, unhealthy = (
        {each.name: results[each.name] for each in failed if each.kind == kind}
        for kind in ("contract", "health")
    )
    kinds: dict[str, str] = {each.name: each.kind for each in chosen}
    table, limits = _layer_table(draws), tuple(draws.limits)
    return Diagnosis(rule.name, count, results, broken, unhealthy, table, kinds, limits)


def affordable_seeds(net: Network, rows: int, seeds: int | None) -> int:
    """The number of keys, if that many draws of the network and its signals fit in memory."""
    if any(isinstance(block, Ensemble) for block in net.primitives()):
        raise ValueError("An ensemble's members all start alike. Pass one: its .member.")
    numbers = net.parameter_count + rows * sum(block.out_size for block in net.primitives())
    if seeds is None:
        seeds = min(SEEDS, max(FEWEST_SEEDS, _USUAL_NUMBERS // numbers))
    if whole_number("seeds", seeds, FEWEST_SEEDS) * numbers > MAX_NUMBERS:
        raise ValueError(
            f"{seeds:,} draws of {numbers:,} weights and signals pass the limit of "
            f"{MAX_NUMBERS:,} numbers. Use a narrower network, or fewer seeds."
        )
    return seeds


def _rows(net: Network, x: Any) -> np.ndarray | None:
    if not net.in_size:
        raise ValueError("This network has no input to follow. Diagnose it with its loop open.")
    if x is None:
        return None
    inputs, none = Columns.numeric(net.in_size), Columns.numeric(0)
    values = read_samples(
        x, None, columns=inputs, output_columns=none, records=net.is_dynamic, widen=False
    ).x
    if len(values) < 2:
        raise ValueError("x has one row, and a diagnosis needs at least two rows.")
    spaced = np.linspace(0, len(values) - 1, min(len(values), MAX_ROWS)).astype(int)
    return narrowed("x", values[:MAX_ROWS] if net.is_dynamic else values[spaced], default_float())


def _layer_table(draws: Draws) -> "pd.DataFrame":
    if draws.params is None or not draws.signals.layers:
        return pd.DataFrame()
    blocks, layers, _ = draws.signals
    table: dict[str, Any] = {"block": [block.outline()[0] for block in blocks]}
    with np.errstate(all="ignore"):
        measured = {
            "mean_square": np.array([layer.mean_square for layer in layers]),
            "gradient": np.array([layer.gradient / layers[-1].gradient for layer in layers]),
        }
        predicted = _mean_field(draws)
        for name, values in measured.items():
            table[name] = values.mean(axis=1)
            if predicted:
                table[f"{name}_predicted"] = predicted[name]
            table[f"{name}_low"], table[f"{name}_high"] = np.percentile(values, [10, 90], axis=1)
        table["variance"] = [layer.variance.mean() for layer in layers]
    for name, ends in {"saturated": 2, "dead": 1}.items():
        applies = [flat_ends(block.transfer) == ends for block in blocks]
        if any(applies):
            table[name] = np.where(applies, [getattr(a, name).mean() for a in layers], np.nan)
    return pd.DataFrame(table).rename_axis("layer")


def _mean_field(draws: Draws) -> dict[str, np.ndarray]:
    """The prediction from the variances that were drawn, so that any initializer has one."""
    if draws.arrays or not (stack := dense_stack(draws.net)):
        return {}
    layers = [
        (block.transfer, block.in_size * _square(drawn.weight), block.bias * _square(drawn.bias))
        for block, drawn in zip(stack, draws.layers, strict=True)
    ]
    mean_square, gradient = predict_layers(_square(draws.x), layers)
    return {"mean_square": mean_square, "gradient": gradient}


def _square(values: np.ndarray) -> float:
    return float(np.square(values).mean(dtype=float))
