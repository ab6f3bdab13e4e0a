"""Curves: transfer functions, learning curves and responses in time."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from jaxnn._checks import choose, finite_array, positive_number, whole_number
from jaxnn._numerics import precision_of
from jaxnn.comparison.report import Report
from jaxnn.networks.dynamics import Integrator
from jaxnn.plot import study
from jaxnn.plot._start import ModelLike, as_model, axes_or_new, plain
from jaxnn.training.results import Run, Runs
from jaxnn.transfer import TransferLike, as_transfer

MAX_CURVES = 50


def transfer_functions(
    transfers: TransferLike | Sequence[TransferLike] = (
        "hardlim",
        "logsig",
        "tansig",
        "satlins",
        "radbas",
    ),
    *,
    span: tuple[float, float] = (-3.0, 3.0),
    derivative: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Plot a = f(n). Softmax and compet are shown against one rival neuron with n = 0.

    Args:
        transfers: A name or a function, or a list of them.
        span: The range of n.
        derivative: Plot the slope f'(n) instead.
        ax: The axes to draw on.
    """
    listed = [transfers] if isinstance(transfers, str) or callable(transfers) else transfers
    functions = [as_transfer(each) for each in listed]
    low, high = finite_array("span", span)
    n, ax = np.linspace(low, high, 601), axes_or_new(ax)
    for f in functions:
        layer = np.array([n, 0 * n] if f.collective else [n], np.float32)
        nudge = np.zeros_like(layer)
        nudge[0] = 1
        a, slope = jax.jvp(f.on_columns, (layer,), (nudge,))
        ax.plot(n, np.asarray(slope if derivative else a)[0], label=plain(f))
    ax.set(xlabel="net input n", ylabel="f′(n)" if derivative else "a = f(n)")
    ax.grid(alpha=0.3)
    ax.legend()
    return ax


def learning_curves(
    runs: Run | Runs | Mapping[Any, Run | Runs] | Report,
    *,
    curve: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the loss by epoch, and the validation loss dashed.

    A population gets the median and the middle half for each initializer and swept setting. A
    member that has stopped keeps its last loss, and one that diverged counts as infinite.

    Args:
        runs: The result of `train` or `train_many`, or a dict of them by label. A report from
            `compare_initializers` shows each arm at its tuned rate.
        curve: Only the "loss", or only the "validation_loss".
        ax: The axes to draw on.
    """
    if isinstance(runs, Report):
        return study.learning_curves(runs, curve=curve, ax=ax)
    named = runs if isinstance(runs, Mapping) else {"": runs}
    arms = [arm for label, result in named.items() for arm in _arms(str(label), result)]
    if len(arms) > MAX_CURVES:
        raise ValueError(f"runs holds {len(arms):,} settings, and {MAX_CURVES} fit. Plot fewer.")
    ax, positive = axes_or_new(ax), True
    for label, history in arms:
        colour = None
        shown = history if curve is None else {curve: choose("curve", curve, history)}
        for name, losses in shown.items():
            # Interpolating between members would make NaN of an infinite one.
            low, high = np.quantile(losses, [0.25, 0.75], axis=0, method="nearest")
            middle, epochs = np.median(losses, axis=0), 1 + np.arange(losses.shape[1])
            part = "validation" if name != "loss" else "" if label else "training"
            text, style = ", ".join(filter(None, [label, part])), "-" if name == "loss" else "--"
            (line,) = ax.plot(epochs, middle, style, color=colour, label=plain(text))
            colour, positive = line.get_color(), positive and not (low <= 0).any()
            if len(losses) > 1:
                ax.fill_between(epochs, low, high, color=colour, alpha=0.15, linewidth=0)
    ax.set(xlabel="epoch", ylabel="loss", yscale="log" if positive else "linear")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.legend()
    return ax


def _arms(label: str, runs: Run | Runs) -> list[tuple[str, dict[str, np.ndarray]]]:
    """A label and a history, (members, epochs), for each combination of settings."""
    if isinstance(runs, Run):
        return [(label, {name: losses[None] for name, losses in runs.history.items()})]
    if not isinstance(runs, Runs):
        raise TypeError(f"runs must come from train or train_many, got {type(runs).__name__}.")
    frame = runs.to_frame()
    settings = list(frame.columns[: list(frame.columns).index("seed")])
    varied = [name for name in settings if frame[name].nunique() > 1]
    diverged, epochs = (frame["status"] == "diverged").to_numpy(), frame["epochs"].to_numpy()
    ticks = np.arange(epochs.max())
    last, history = np.minimum(ticks, epochs[:, None] - 1), {}
    for name, losses in runs.history.items():
        held = np.take_along_axis(losses, last, axis=1)
        history[name] = np.where(diverged[:, None] & (ticks > last), np.inf, held)
    arms = []
    for values, group in frame.groupby(settings, sort=False):
        setting = dict(zip(settings, values, strict=True))
        words = [setting[k] if k == "initializer" else f"{k} {setting[k]:g}" for k in varied]
        members = {name: losses[group.index] for name, losses in history.items()}
        arms.append((", ".join(filter(None, [label, *words])), members))
    return arms


def time_response(
    model: ModelLike,
    u: Any = None,
    y: Any = None,
    *,
    steps: int | None = None,
    dt: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Simulate one sequence, and plot the outputs with the inputs.

    Args:
        model: A model, or a pair (net, params).
        u: The inputs, (T, in). Leave it out for the response to a unit step on every input.
        y: Measured or exact outputs to show beside the network's.
        steps: The length of the step response; 100 by default.
        dt: The time between ticks; by default that of the network's integrators.
        ax: The axes to draw on.
    """
    model = as_model(model)
    net, params = model.as_network()
    if u is None:
        ticks = steps if steps is not None else 100 if y is None else len(y)
        u = np.ones((whole_number("steps", ticks), net.in_size))
    elif steps is not None:
        raise ValueError("Pass either the inputs u, or steps= for a step response.")
    if net.in_size:
        inputs = np.atleast_2d(model.network_inputs(u))
        net, params = model.replace(input_scaling=None).as_network()
    else:
        inputs = np.zeros((len(u), 0))
    with precision_of(params):
        outputs = np.asarray(net.simulate(params, inputs)[1])
    if model.input_scaling is not None:
        inputs = model.input_scaling.inverse().on_host(inputs)
    if y is not None:
        y = finite_array("y", y)
        if y.shape != outputs.shape and (*y.shape, 1) != outputs.shape:
            raise ValueError(f"y has shape {y.shape}, but the outputs have {outputs.shape}.")
    own = {block.dt for block in net.primitives() if isinstance(block, Integrator)}
    dt = own.pop() if dt is None and len(own) == 1 else dt
    t = np.arange(len(outputs)) * positive_number("dt", 1 if dt is None else dt)
    ax = axes_or_new(ax)

    if inputs.size:
        ax.plot(t, inputs, color="0.7", linewidth=1, drawstyle="steps-post")[0].set_label("input")
    numbered = [f"output {i}" if net.out_size > 1 else "output" for i in range(net.out_size)]
    for name, values in zip(model.output_names or numbered, outputs.T, strict=True):
        ax.plot(t, values, label=plain(name) if net.out_size <= 10 else None)
    if y is not None:
        ax.plot(t, y, "k--", linewidth=1)[0].set_label("target")
    ax.set_xlabel("tick" if dt is None else "time")
    if ax.get_legend_handles_labels()[0]:
        ax.legend()
    return ax
