"""From the caller's arrays, lists and frames to a checked `Problem`."""

from typing import Any

import numpy as np

from jaxnn import losses
from jaxnn._checks import (
    column_names,
    finite_array,
    match_columns,
    narrowed,
    require_aligned,
    whole_number,
)
from jaxnn.losses import Loss, LossLike, as_loss
from jaxnn.models.recordings import holds_records
from jaxnn.networks.network import Network
from jaxnn.training._logits import on_logits
from jaxnn.training.problem import Problem


def make_problem(
    net: Network,
    x: Any,
    y: Any,
    loss: LossLike,
    dtype: Any,
    *,
    sample_weight: Any = None,
    warmup: int = 0,
    truncate: int | None = None,
    prefix: str = "",
) -> Problem:
    """Check the data against the network and the loss. Errors call it `prefix` + "x" and so on."""
    net, loss = on_logits(net, as_loss(loss))
    x, y = in_order_of(prefix + "x", x, x), in_order_of(prefix + "y", y, y)
    x_name, y_name = prefix + "x", prefix + "y"
    if net.is_dynamic:
        inputs, targets, weight = _padded_records(net, loss, x, y, sample_weight, prefix)
        weight[:, : whole_number("warmup", warmup, 0)] = 0
        truncate = None if truncate is None else whole_number("truncate", truncate)
    elif warmup or truncate is not None:
        raise ValueError("warmup and truncate apply to networks with a state, and this has none.")
    else:
        inputs, targets, weight = _samples(net, loss, x, y, sample_weight, x_name, y_name)
    if not weight.any():
        raise ValueError(f"No sample of {x_name} counts. Lower warmup, or give one some weight.")
    shares = None if weight.min() == weight.max() else (weight / weight.sum()).astype(dtype)
    # These are copies, so the caller is free to change the originals. A row that does not count
    # gives way to one that does, since an overflow in it would still reach the gradient.
    counts = weight.reshape(len(weight), -1).any(axis=1)
    rows = np.where(counts, np.arange(len(counts)), counts.argmax())
    inputs, targets = narrowed(x_name, inputs[rows], dtype), narrowed(y_name, targets[rows], dtype)
    return Problem(net, inputs, targets, loss, shares, truncate=truncate)


def in_order_of(name: str, data: Any, reference: Any) -> Any:
    """A frame, or each of a list of frames, with the column order of `reference`."""
    listed = isinstance(reference, list | tuple) and reference
    names = column_names(reference[0] if listed else reference)
    if names and isinstance(data, list | tuple):
        return [match_columns(f"{name}[{index}]", each, names) for index, each in enumerate(data)]
    return match_columns(name, data, names)


def sample_weights(weights: Any, rows: int) -> np.ndarray:
    """The caller's `sample_weight` for so many rows, checked; ones for None."""
    if weights is None:
        return np.ones(rows)
    weights = finite_array("sample_weight", weights).astype(float)
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}. Give one per row: ({rows},).")
    if (weights < 0).any():
        raise ValueError(f"sample_weight is negative at row {np.argmax(weights < 0)}. Use 0 there.")
    return weights


def _samples(
    net: Network, loss: Loss, x: Any, y: Any, weights: Any, x_name: str, y_name: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    require_aligned(x_name, x, y_name, y)
    require_aligned(x_name, x, "sample_weight", weights)
    require_aligned(y_name, y, "sample_weight", weights)
    targets = _targets(y_name, y, net, loss)
    no_input = x is None and net.in_size == 0
    inputs = np.zeros((len(targets), 0)) if no_input else _table(x_name, x, net.in_size, "takes")
    if len(inputs) != len(targets):
        raise ValueError(
            f"{x_name} has {len(inputs)} rows but {y_name} has {len(targets)}. Give one target "
            "for each row of inputs."
        )
    return inputs, targets, sample_weights(weights, len(inputs))


def _table(name: str, data: Any, width: int, verb: str) -> np.ndarray:
    values = finite_array(name, data)
    if values.ndim == 1 and width == 1:
        return values[:, None]
    if values.ndim != 2 or values.shape[1] != width:
        cure = "Transpose it." if values.ndim == 2 and len(values) == width else ""
        if not cure and verb == "gives" and values.ndim == 1:
            cure = "If it holds class labels, pass loss='cross_entropy' or make it one-hot."
        raise ValueError(
            f"{name} has shape {values.shape}, but the network {verb} rows of {width}. "
            + (cure or "Change the data or the network's size.")
        )
    return values


def _targets(name: str, y: Any, net: Network, loss: Loss) -> np.ndarray:
    if not loss.classifies:
        return _table(name, y, net.out_size, "gives")
    values = finite_array(name, y)
    if net.out_size > 1 and values.shape[1:] in [(), (1,)] and values.ndim:
        labels = values.ravel()
        if (bad := ~np.isin(labels, range(net.out_size))).any():
            raise ValueError(
                f"{name} holds the label {labels[bad][0]:g} at row {np.argmax(bad)}, but "
                f"{net.out_size} outputs stand for the labels 0 to {net.out_size - 1}. Number the "
                "classes with np.unique(y, return_inverse=True), or change the output size."
            )
        return (labels[:, None] == np.arange(net.out_size)).astype(values.dtype)
    values = _table(name, values, net.out_size, "gives")
    bad = np.any((values < 0) | (values > 1), axis=1)
    if loss == losses.cross_entropy and net.out_size > 1:
        bad |= abs(values.sum(axis=1) - 1) > 1e-3
    if bad.any():
        raise ValueError(
            f"{name} holds {values[bad][0]} at row {np.argmax(bad)}, which is no label or "
            f"probability for {net.out_size} output(s). Use 0 and 1, with an output per class."
        )
    return values


def _padded_records(
    net: Network, loss: Loss, x: Any, y: Any, weights: Any, prefix: str
) -> tuple[np.ndarray, ...]:
    lead, width = (y, net.out_size) if x is None else (x, net.in_size)
    several = holds_records(lead, one_channel=width == 1)
    if not several:
        x, y, weights = [x], [y], [weights]
    x, weights = ([None] * len(y) if part is None else part for part in (x, weights))
    if not len(x) == len(y) == len(weights):
        raise ValueError(
            f"{prefix}x has {len(x)} records, {prefix}y has {len(y)} and sample_weight "
            f"{len(weights)}. Give one of each for every record."
        )
    names = [f"[{index}]" if several else "" for index in range(len(y))]
    records = [
        _samples(net, loss, u, t, w, f"{prefix}x{name}", f"{prefix}y{name}")
        for u, t, w, name in zip(x, y, weights, names, strict=True)
    ]
    if not records:
        raise ValueError(f"{prefix}x is empty. Pass at least one record.")
    longest = max(len(inputs) for inputs, _, _ in records)

    def stack(parts: tuple[np.ndarray, ...], mode: Any) -> np.ndarray:
        others = [(0, 0)] * (parts[0].ndim - 1)
        return np.stack([np.pad(part, [(0, longest - len(part)), *others], mode) for part in parts])

    return tuple(map(stack, zip(*records, strict=True), ["edge", "edge", "constant"]))
