"""The share of healthy starts at each depth and width."""

from collections.abc import Iterable

import numpy as np

from jaxnn import _pandas as pd
from jaxnn._checks import whole_number
from jaxnn._numerics import Key
from jaxnn._progress import progress_bar
from jaxnn.initializers._lookup import InitializerLike, as_initializer
from jaxnn.properties._contracts import PRECONDITIONS
from jaxnn.properties._draws import PROBES, SEEDS, Sampler
from jaxnn.properties._selection import judge_all, select
from jaxnn.properties.diagnosis import affordable_seeds
from jaxnn.properties.rules import PropertyLike, Result
from jaxnn.properties.strategies import OUTPUTS, build, label, ladder
from jaxnn.transfer import TransferLike, as_transfer


def pass_rates(
    initializer: InitializerLike,
    transfer: TransferLike = "tanh",
    *,
    depths: Iterable[int] = (1, 2, 4, 8, 16),
    widths: Iterable[int] = (4, 8, 16, 32, 64),
    inputs: int = 16,
    properties: Iterable[PropertyLike] | PropertyLike = (),
    only: Iterable[str] | str = "health",
    key: Key = 0,
    progress: bool = True,
) -> "pd.DataFrame":
    """The share of 256 keys that meet all the chosen properties, by depth (rows) and width.

    `jaxnn.plot.pass_map` draws the result. The arguments are those of `check_initializer` and
    `static_networks`. A broken contract among the chosen properties counts against every key.
    """
    rule, hidden, chosen = (
        as_initializer(initializer),
        as_transfer(transfer),
        select(properties, only),
    )
    depths, widths = ladder("depths", depths), ladder("widths", widths)
    size = whole_number("inputs", inputs)
    affordable_seeds(build(False, hidden, depths[-1], widths[-1], size, OUTPUTS), PROBES, SEEDS)
    rates = pd.DataFrame(0.0, pd.Index(depths, name="depth"), pd.Index(widths, name="width"))
    with progress_bar(rates.size, "network", progress) as bar:
        for width in widths:
            sampler = Sampler(rule, key)
            for depth in depths:
                net = build(False, hidden, depth, width, size, OUTPUTS)
                results = judge_all(chosen, sampler.draw(net))
                if results.keys() <= {each.name for each in PRECONDITIONS} and _all_pass(results):
                    raise ValueError(f"No property in only={only!r} applies to {label(net)}.")
                met = np.ones(SEEDS, bool)
                for each in results.values():
                    met &= each.verdict == "pass" if each.in_band is None else each.in_band
                rates.loc[depth, width] = met.mean()
                bar.update()
    rates.attrs["title"] = f"{rule.name}, {hidden}"
    return rates


def _all_pass(results: dict[str, Result]) -> bool:
    return all(each.verdict == "pass" for each in results.values())
