"""How well a fitted model matches data."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxnn._checks import choose, whole_number
from jaxnn._data.cells import is_missing
from jaxnn._data.columns import Columns
from jaxnn._data.samples import numeric_rows, parsed_targets
from jaxnn._data.tables import Table, as_pandas
from jaxnn._data.timelines import dates_as_index
from jaxnn.models.base import BaseModel
from jaxnn.models.dynamic import DynamicModel
from jaxnn.models.model import Classifier, Model
from jaxnn.plot._start import axes_or_new, plain

_MOST_LABELLED_CLASSES = 30


def predicted_against_actual(
    model: Model, x: Table, y: Table, *, output: object = 0, ax: Axes | None = None
) -> Axes:
    """Each row's prediction against its target. `output` is a target's name or number."""
    predicted, actual, name = _pair(model, model.predict(x), y, output)
    ax = axes_or_new(ax, (4.8, 4.6))
    ax.scatter(actual, predicted, s=14, alpha=0.6, linewidths=0)
    ax.axline((np.nanmean(actual), np.nanmean(actual)), slope=1, color="0.3", linewidth=1)
    ax.set(xlabel=f"actual {name}", ylabel=f"predicted {name}", title=_error(predicted, actual))
    ax.set_aspect("equal", "datalim")
    return ax


def residuals(
    model: Model, x: Table, y: Table, *, output: object = 0, ax: Axes | None = None
) -> Axes:
    """Target minus prediction, against the prediction. A pattern is something the model missed."""
    predicted, actual, name = _pair(model, model.predict(x), y, output)
    ax = axes_or_new(ax)
    ax.scatter(predicted, actual - predicted, s=14, alpha=0.6, linewidths=0)
    ax.axhline(0, color="0.3", linewidth=1)
    ax.set(xlabel=f"predicted {name}", ylabel="actual − predicted", title=_error(predicted, actual))
    return ax


def confusion_matrix(model: Classifier, x: Table, y: Table, *, ax: Axes | None = None) -> Axes:
    """How many rows of each actual class got each prediction, shaded by their share."""
    import pandas as pd

    if not isinstance(model, Classifier):
        raise TypeError("model must come from fit_classifier.")
    predicted, actual = model.predict(x), np.asarray(y).ravel()
    _check_rows(predicted, actual)
    labelled = pd.Series(actual).isin(model.classes).to_numpy() | ~is_missing(pd.Series(actual))
    labelled &= ~np.ma.getmaskarray(np.asanyarray(y)).ravel()
    predicted, actual = predicted[labelled], actual[labelled]
    classes = pd.Index(model.classes).union(pd.Index(actual).unique(), sort=False)
    counts = (
        pd.crosstab(actual, predicted)
        .reindex(index=classes, columns=classes, fill_value=0)
        .to_numpy()
    )
    shares = counts / np.maximum(1, counts.sum(axis=1, keepdims=True))
    ax = axes_or_new(ax, (5.2, 4.8))
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    if len(classes) <= _MOST_LABELLED_CLASSES:
        labels = [plain(name) for name in classes]
        ax.set_xticks(range(len(labels)), labels, rotation=45 * (max(map(len, labels)) > 3))
        ax.set_yticks(range(len(labels)), labels)
        for row, column in np.argwhere(counts).tolist():
            colour = "white" if shares[row, column] > 0.5 else "black"
            ax.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour)
    ax.set(
        xlabel="predicted", ylabel="actual", title=f"accuracy {counts.trace() / counts.sum():.1%}"
    )
    return ax


def free_run(
    model: DynamicModel,
    u: Table | None,
    y: Table,
    *,
    past: Any,
    level: float = 0.95,
    output: object = 0,
    ax: Axes | None = None,
) -> Axes:
    """The free-run response and its band, beside the measured `y`. Without input, pass `u=None`."""
    run = model.forecast(u, past=past, steps=len(np.asarray(y)) if u is None else None, level=level)
    (predicted, actual, name), (low, *_), (high, *_) = (
        _pair(model, each, y, output) for each in run
    )
    ax = axes_or_new(ax, (8, 3.6))
    ax.plot(actual, color="0.2", linewidth=1, label="measured")
    ax.plot(predicted, color="C1", linewidth=1.2, label="free run")
    ax.fill_between(
        range(len(low)), low, high, color="C1", alpha=0.2, linewidth=0, label=f"{level:.0%} band"
    )
    ax.set(xlabel="tick", ylabel=name, title=_error(predicted, actual))
    ax.margins(y=0.15)
    ax.legend(loc="upper right", ncols=3, fontsize="small")
    return ax


def residual_correlations(
    model: DynamicModel,
    u: Table | None,
    y: Table,
    *,
    past: Any,
    lags: int = 30,
    output: object = 0,
    ax: Axes | None = None,
) -> Axes:
    """Correlations of the one-step errors with their own past, and with each input's past.

    The shading is the 95% range for white errors. Correlation with an input points to dynamics
    that the model missed. Errors that correlate only with themselves are measurement noise passing
    through the feedback, which a model trained for free run does not try to filter.
    """
    from scipy.signal import correlate

    predicted, actual, _ = _pair(model, model.predict(u, y, past=past), y, output)
    errors, lags = actual - predicted, min(whole_number("lags", lags), len(actual) - 1)
    signals, measured = {"own past": errors}, ~np.isnan(errors)
    if u is not None:
        columns = model.columns and model.columns.names
        inputs = numeric_rows("u", dates_as_index("u", as_pandas(u)), model.columns).T
        names = columns or [f"u{i}" if len(inputs) > 1 else "u" for i in range(len(inputs))]
        signals |= {f"input {plain(name)}": each for name, each in zip(names, inputs, strict=True)}
    ax = axes_or_new(ax)
    for label, signal in signals.items():
        a, b = (np.nan_to_num(each - np.nanmean(each)) for each in (errors, signal))
        # A lost error drops more of the products than of the squares that they are divided by.
        size = (
            np.linalg.norm(a)
            * np.linalg.norm(b)
            * np.sqrt(measured.mean() * np.mean(~np.isnan(signal)))
        )
        values = correlate(a, b)[len(b) - 1 :][: lags + 1] / (size or 1)
        first = int(signal is errors)
        ax.plot(
            range(first, lags + 1), values[first:], "o-", markersize=3, linewidth=1, label=label
        )
    ax.axhspan(*np.array([-1.96, 1.96]) / measured.sum() ** 0.5, color="0.88", zorder=0)
    ax.set(xlabel="lag", ylabel="correlation of the one-step error")
    ax.legend()
    return ax


def _pair(
    model: BaseModel, predicted: np.ndarray, y: Table, output: object
) -> tuple[np.ndarray, np.ndarray, str]:
    """One output's predictions, its targets and its name."""
    if isinstance(model, Classifier):
        raise TypeError("model predicts labels. Use confusion_matrix.")
    names, count = model.output_names, model.net.out_size
    places = {str(i): i for i in range(count)} | {
        str(name): i for i, name in enumerate(names or ())
    }
    index = choose("output", str(output), places)
    y = as_pandas(y)
    y = dates_as_index("y", y) if isinstance(model, DynamicModel) else parsed_targets("y", y)
    actual = numeric_rows("y", y, Columns((None,) * count, names), gaps=True)
    _check_rows(predicted, actual)
    name = plain(names[index]) if names else "y" if count == 1 else f"y{index}"
    return predicted.reshape(len(actual), count)[:, index], actual[:, index], name


def _check_rows(predicted: np.ndarray, actual: np.ndarray) -> None:
    if len(predicted) != len(actual):
        raise ValueError(f"There are {len(predicted)} rows of inputs but {len(actual)} of y.")


def _error(predicted: np.ndarray, actual: np.ndarray) -> str:
    return f"RMSE {np.sqrt(np.nanmean((predicted - actual) ** 2)):.3g}"
