"""The data of `train`, checked against the network and the loss, as a `Problem`."""

import numpy as np
from numpy.typing import DTypeLike

from jaxnn._checks import whole_number
from jaxnn._data import Records
from jaxnn._data.columns import Columns
from jaxnn._data.layout import Layout
from jaxnn._data.samples import Samples, read_samples, require_width
from jaxnn.losses import Loss, LossLike, as_loss
from jaxnn.networks.network import Network
from jaxnn.training._logits import on_logits
from jaxnn.training.problem import Problem
from jaxnn.transfer import as_transfer


def read_for(
    net: Network,
    loss: LossLike,
    x: Records | None,
    y: Records,
    sample_weight: Records | None = None,
    *,
    training: Samples | None = None,
) -> Samples:
    """Data for `net`. With the `training` data, it is validation data with the same columns."""
    # Labels are one column for any number of outputs, so `make_problem` checks the width of y.
    # Only without inputs is it needed here, to tell records from rows.
    may_be_labels = as_loss(loss).classifies and net.out_size > 1
    outputs = Columns.numeric(net.out_size) if x is None and not may_be_labels else None
    if training and training.output_columns.names:
        outputs = training.output_columns
    return read_samples(
        x,
        y,
        sample_weight,
        columns=training.columns if training else Columns.numeric(net.in_size),
        output_columns=outputs,
        records=net.is_dynamic,
        names=("validation x", "validation y") if training else ("x", "y"),
        widen=False,
    )


def make_problem(
    net: Network,
    loss: LossLike,
    samples: Samples,
    dtype: DTypeLike,
    warmup: int = 0,
    truncate: int | None = None,
) -> Problem:
    """All the `samples`, with records padded to the longest."""
    net, loss = on_logits(net, as_loss(loss))
    if net.is_dynamic:
        start, stop = samples.record_bounds[:-1], samples.record_bounds[1:]
        layout = Layout.of_stretches(start, stop, start + whole_number("warmup", warmup, 0))
        truncate = None if truncate is None else whole_number("truncate", truncate)
    elif warmup or truncate is not None:
        raise ValueError("warmup and truncate apply to networks with a state, and this has none.")
    else:
        layout = Layout.of_rows(np.arange(len(samples.y)))
    x_name, y_name = samples.names
    targets = [
        _targets(y_name if samples.bounds is None else f"{y_name}[{index}]", y, net, loss)
        for index, y in enumerate(samples.by_record(samples.y[:, 0] if samples.flat else samples.y))
    ]
    if not samples.weight[layout.counted].any():
        raise ValueError(f"No sample of {x_name} counts. Lower warmup, or give one some weight.")
    return layout.problem(
        net,
        loss,
        samples.x,
        np.concatenate(targets),
        samples.weight,
        truncate=truncate,
        dtype=dtype,
        names=samples.names,
    )


def _targets(name: str, y: np.ndarray, net: Network, loss: Loss) -> np.ndarray:
    """`y` as (rows, outputs), with labels one-hot."""
    if loss.classifies and net.out_size > 1 and y.size == len(y):
        labels = y.ravel()
        if (bad := ~np.isin(labels, range(net.out_size))).any():
            raise ValueError(
                f"{name} holds the label {labels[bad][0]:g} at row {np.argmax(bad)}, but "
                f"{net.out_size} outputs stand for the labels 0 to {net.out_size - 1}. Number the "
                "classes with np.unique(y, return_inverse=True), or change the output size."
            )
        return (labels[:, None] == np.arange(net.out_size)).astype(y.dtype)
    cure = "If it holds class labels, pass loss='cross_entropy' or make it one-hot."
    require_width(name, y.shape, net.out_size, cure if y.ndim == 1 and loss.to_squares else "")
    y = y.reshape(len(y), -1)
    if not loss.classifies:
        return y
    bad = np.any((y < 0) | (y > 1), axis=1)
    if net.out_size > 1 and loss.inverse_link and as_transfer(loss.inverse_link).collective:
        bad |= abs(y.sum(axis=1) - 1) > 1e-3
    if bad.any():
        raise ValueError(
            f"{name} holds {y[bad][0]} at row {np.argmax(bad)}, which is no label or "
            f"probability for {net.out_size} output(s). Use 0 and 1, with an output per class."
        )
    return y
