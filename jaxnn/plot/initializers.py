"""Pictures of how an initializer starts a network."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from jaxnn._checks import choose
from jaxnn.plot._start import axes_or_new, plain
from jaxnn.properties.diagnosis import Diagnosis

if TYPE_CHECKING:
    import pandas as pd


_QUANTITIES = {
    "mean_square": "Mean square net input",
    "gradient": "Relative squared gradient",
}


def signal_by_layer(
    diagnoses: Diagnosis | Sequence[Diagnosis] | Mapping[str, Diagnosis],
    quantity: str = "mean_square",
    *,
    ax: Axes | None = None,
) -> Axes:
    """Each layer's signal with the middle 80% of keys shaded, and its mean-field prediction dashed.

    Args:
        diagnoses: One result of `jaxnn.diagnose`, a list of them, or a dict by name.
        quantity: "mean_square" for the net input, or "gradient".
        ax: The axes to draw on.
    """
    title = choose("quantity", quantity, _QUANTITIES)
    given = diagnoses.values() if isinstance(diagnoses, Mapping) else diagnoses
    listed = list(given) if isinstance(diagnoses, Mapping | Sequence) else [diagnoses]  # type: ignore[arg-type]
    if not listed or not all(isinstance(each, Diagnosis) and len(each.layers) for each in listed):
        raise ValueError("diagnoses must be results of jaxnn.diagnose with at least one layer.")
    names = diagnoses if isinstance(diagnoses, Mapping) else [each.initializer for each in listed]
    ax, handles = axes_or_new(ax), []
    for name, layers in zip(names, (each.layers for each in listed), strict=True):
        handles += ax.plot(layers.index, layers[quantity], "o-", markersize=4, label=plain(name))
        colour, low, high = handles[-1].get_color(), f"{quantity}_low", f"{quantity}_high"
        ax.fill_between(layers.index, layers[low], layers[high], color=colour, alpha=0.2, lw=0)
        if (predicted := layers.get(f"{quantity}_predicted")) is not None:
            ax.plot(layers.index, predicted, "--", color="black", linewidth=1)
    if any(f"{quantity}_predicted" in each.layers for each in listed):
        handles.append(Line2D([], [], linestyle="--", color="black", lw=1, label="mean field"))
    ax.set(xlabel="Layer", ylabel=title, yscale="log")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    above: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 3}
    ax.legend(handles=handles, frameon=False, fontsize="small", **above)
    return ax


def pass_map(rates: "pd.DataFrame", *, ax: Axes | None = None) -> Axes:
    """The share of keys that start healthy, by depth and width.

    Args:
        rates: The result of `jaxnn.properties.pass_rates`.
        ax: The axes to draw on.
    """
    if not hasattr(rates, "columns"):
        raise TypeError("rates must be the data frame from jaxnn.properties.pass_rates.")
    ax, shares = axes_or_new(ax, (4.8, 4.0)), rates.to_numpy(float)
    ax.imshow(shares, cmap="viridis", vmin=0, vmax=1, origin="lower", aspect="auto")
    for (row, column), share in np.ndenumerate(shares):
        colour = "black" if share > 0.6 else "white"
        ax.text(column, row, f"{share:.0%}", ha="center", va="center", color=colour)
    ax.set_xticks(range(len(rates.columns)), map(plain, rates.columns))
    ax.set_yticks(range(len(rates.index)), map(plain, rates.index))
    ax.set(xlabel="Width", ylabel="Hidden layers", title=plain(rates.attrs.get("title", "")))
    return ax
