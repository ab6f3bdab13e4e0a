"""The figures of a study. Each shows one setting: pick it with `report.select`."""

from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import PercentFormatter

from jaxnn._checks import choose
from jaxnn.comparison._analysis import Analysis
from jaxnn.comparison._facts import EPOCHS
from jaxnn.comparison._prose import amount, score_name
from jaxnn.comparison.report import Report
from jaxnn.plot._start import axes_or_new, plain

_BLUE, _ORANGE, _GREEN, _GREY = "#0072B2", "#D55E00", "#009E73", "#6B7280"
_VERDICT_COLOURS = {"better": _BLUE, "worse": _ORANGE, "equivalent": _GREEN, "inconclusive": _GREY}


def paired_differences(report: Report, *, ax: Axes | None = None) -> Axes:
    """Each pair's difference and its simultaneous interval, against the margin."""
    analysis = report.only()
    pairs, metric = analysis.pairs, analysis.metric
    ax = _tidy(axes_or_new(ax, (6.8, min(40, 1.3 + 0.3 * len(pairs)))))
    margin = analysis.margin * metric.factor
    ax.axvspan(-margin, margin, color=_GREEN, alpha=0.1, linewidth=0)
    ax.axvline(0, color="black", linewidth=0.8)
    for row, pair in enumerate(pairs.itertuples()):
        colour = _VERDICT_COLOURS[pair.verdict]
        low, mean, high = metric.factor * np.array([pair.low, pair.difference, pair.high])
        ax.plot([low, high], [row, row], color=colour, linewidth=2.2)
        ax.plot(mean, row, "o", color=colour)
        ax.text(
            1.02, row, pair.verdict, color=colour, va="center", transform=ax.get_yaxis_transform()
        )
    names = [plain(f"{a} vs {b}") for a, b in zip(pairs["first"], pairs["second"], strict=True)]
    ax.set_yticks(range(len(pairs)), names)
    ax.set_ylim(len(pairs) - 0.4, -0.6)
    extent = max(abs(np.array(ax.get_xlim())))
    ax.set_xlim(-extent, extent)
    unit = f" ({metric.difference_unit})" * bool(metric.difference_unit)
    ax.set_xlabel(
        plain(f"difference in {score_name(analysis)}{unit}\n← first is better | second is better →")
    )
    _title(
        ax,
        f"{100 * analysis.facts.level:g}% simultaneous intervals; "
        f"shaded: margin of {amount(analysis, analysis.margin)}",
    )
    return ax


def scores(report: Report, *, ax: Axes | None = None) -> Axes:
    """Each initializer's mean score. A faint line follows each split, which shows the pairing."""
    analysis = report.only()
    arms, values = analysis.facts.arms, analysis.scores.to_numpy() * analysis.metric.factor
    ax = _tidy(axes_or_new(ax))
    ax.plot(values.T, color=_GREY, alpha=0.3, linewidth=0.8)
    ax.plot(values.mean(axis=0), "o-", color=_BLUE, linewidth=2.2, markersize=7)
    ax.set_xticks(range(len(arms)), [plain(arm) for arm in arms])
    if sum(map(len, arms)) > 40:
        ax.tick_params(axis="x", labelrotation=90)
    ax.set(xlabel="initializer", ylabel=_score_label(analysis))
    _title(ax, f"The mean, and each of {len(values)} {analysis.facts.replicate}s")
    return ax


def score_by_scale(report: Report, *, ax: Axes | None = None) -> Axes:
    """The score against the scale, with the interval for the best scale shaded."""
    analysis = report.only()
    (scales, arms), best = analysis.ladder, analysis.best_scale
    mean, low, high = analysis.summary[["score", "low", "high"]].to_numpy()[arms].T
    factor = analysis.metric.factor
    ax = _tidy(axes_or_new(ax))
    ax.axvspan(best["low"] / 1.1, best["high"] * 1.1, color=_GREEN, alpha=0.12, linewidth=0)
    ax.fill_between(scales, factor * low, factor * high, color=_BLUE, alpha=0.2, linewidth=0)
    ax.plot(scales, factor * mean, "o-", color=_BLUE)
    ax.plot(best["scale"], factor * mean.min(), "*", color=_ORANGE, markersize=15)
    ax.set(xscale="log", xlabel="scale", ylabel=_score_label(analysis))
    ax.set_xticks(scales, [f"{scale:.2g}" for scale in scales])
    ax.minorticks_off()
    level = f"{100 * analysis.facts.level:g}%"
    _title(ax, f"Best scale {best['scale']:g}; shaded: its {level} interval")
    return ax


def scale_by_rate(report: Report, *, ax: Axes | None = None) -> Axes:
    """The mean score of each arm at each learning rate. A frame marks its usual tuned rate."""
    analysis = report.only()
    facts = analysis.facts
    if not facts.rates:
        raise ValueError("This trainer has no learning rate to vary. Use plot.scores instead.")
    grid = analysis.values[facts.metric].mean(axis=(2, 3)).T * analysis.metric.factor
    ax = axes_or_new(ax, (min(30, 2.6 + 0.6 * len(facts.arms)), 1.6 + 0.45 * len(facts.rates)))
    # The worst cells would otherwise take up the whole range of colours.
    image = ax.imshow(grid, cmap="viridis_r", origin="lower", aspect="auto")
    image.set_clim(vmax=np.quantile(grid, 0.85))
    ax.figure.colorbar(image, ax=ax, label=_score_label(analysis), extend="max")
    for (row, column), value in np.ndenumerate(grid):
        colour = "white" if value > np.mean(image.get_clim()) else "black"
        ax.text(column, row, f"{value:.3g}", ha="center", va="center", color=colour, fontsize=8)
    for column, rate in enumerate(analysis.summary["learning_rate"]):
        corner = column - 0.47, facts.rates.index(rate) - 0.47
        ax.add_patch(Rectangle(corner, 0.94, 0.94, fill=False, edgecolor=_ORANGE, linewidth=1.8))
    ax.set_xticks(range(len(facts.arms)), [plain(arm) for arm in facts.arms])
    if max(map(len, facts.arms)) > 7:
        ax.tick_params(axis="x", labelrotation=90)
    ax.set_yticks(range(len(facts.rates)), [f"{rate:g}" for rate in facts.rates])
    ax.set(xlabel="initializer", ylabel="learning rate")
    _title(ax, "Framed: the rate that tuning chose most often")
    return ax


def learning_curves(report: Report, *, curve: str | None = None, ax: Axes | None = None) -> Axes:
    """Each arm's median loss by epoch, with a band for the middle half of its runs.

    Args:
        report: A study.
        curve: "validation_loss", the default where there are validation rows, or "loss".
        ax: The axes to draw on.
    """
    analysis = report.only()
    labels = {"validation_loss": "validation loss"} if analysis.facts.held_out else {}
    labels["loss"] = "training loss"
    curve = next(iter(labels)) if curve is None else curve
    label, epochs = choose("curve", curve, labels), analysis.facts.curve_epochs
    ax = _tidy(axes_or_new(ax))
    bands = np.quantile(analysis.tuned(f"{curve}_curve"), [0.25, 0.5, 0.75], axis=(1, 2))
    for (low, median, high), style in zip(bands.swapaxes(0, 1), _styles(analysis), strict=True):
        ax.fill_between(epochs, low, high, color=style["color"], alpha=0.15, linewidth=0)
        ax.plot(epochs, median, **style)
    if (longest := analysis.tuned("epochs").max()) < analysis.facts.epochs:
        ax.set_xlim(0, max(2, longest))
    ax.set(xlabel="epoch", ylabel=label, yscale="log" if bands.min() > 0 else "linear")
    _legend(ax)
    _title(ax, "Median and middle half of the runs, at the tuned rates")
    return ax


def share_converged(report: Report, *, ax: Axes | None = None) -> Axes:
    """The share of each arm's runs that has reached the goal, by epoch."""
    analysis = report.only()
    facts = analysis.facts
    if facts.goal is None:
        raise ValueError("This study had no goal. Pass goal= to compare_initializers.")
    ax = _tidy(axes_or_new(ax))
    arms = zip(analysis.tuned(EPOCHS), analysis.tuned("reached"), _styles(analysis), strict=True)
    for epochs, reached, style in arms:
        arrivals = np.sort(epochs[reached])
        steps = np.unique([0, *arrivals, facts.epochs])
        shares = np.searchsorted(arrivals, steps, side="right") / epochs.size
        ax.step(steps, shares, where="post", **style)
    ax.set(xlabel="epoch", ylabel="share of the runs", ylim=(-0.02, 1.02))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    _legend(ax)
    _title(ax, f"Runs that have reached a training loss of {facts.goal:.3g}")
    return ax


def _styles(analysis: Analysis) -> list[dict[str, Any]]:
    """A line for each arm. Scales of one family run from dark to light."""
    arms, scales = analysis.facts.arms, analysis.facts.scales
    colours: Any = [f"C{index}" for index in range(len(arms))]
    if None not in scales:
        places = np.argsort(np.argsort(np.array(scales))) / (len(arms) - 1)
        colours = matplotlib.colormaps["viridis"](0.9 * places)
    return [{"label": plain(a), "color": c} for a, c in zip(arms, colours, strict=True)]


def _score_label(analysis: Analysis) -> str:
    unit = analysis.metric.unit
    return plain(score_name(analysis) + f" ({unit})" * bool(unit))


def _legend(ax: Axes) -> None:
    columns = 1 + len(ax.lines) // 15
    ax.legend(frameon=False, ncols=columns, loc="upper left", bbox_to_anchor=(1, 1))


def _title(ax: Axes, text: str) -> None:
    ax.set_title(text, loc="left", fontsize="medium")


def _tidy(ax: Axes) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    return ax
