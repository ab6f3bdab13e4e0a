"""From raw values and labels to what a network trains on."""

from typing import Any

import numpy as np

from jaxnn.networks.wiring import Rescale


def standardizer(values: np.ndarray, weight: np.ndarray | None = None) -> Rescale:
    """The map that gives each column of `values` mean 0 and variance 1.

    A constant column gets no gain: training cannot tell what a change in it would mean.
    """
    values = np.asarray(values, np.float64)
    if weight is not None:
        values, weight = values[weight > 0], weight[weight > 0]
    # Working within each column's own range keeps huge offsets and tiny scales exact.
    low, high = values.min(axis=0), values.max(axis=0)
    varies = high - low > 4 * np.spacing(np.maximum(-low, high))
    span = np.where(varies, high - low, 1)
    unit = (values - low) / span
    mean = np.average(unit, axis=0, weights=weight)
    deviation = span * np.sqrt(np.average((unit - mean) ** 2, axis=0, weights=weight))
    gain = np.divide(1, deviation, out=np.zeros_like(span), where=varies)
    return Rescale(low + span * mean, gain)


def encode_labels(name: str, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes of the labels `y`, and each row's place among them."""
    import pandas as pd

    labels = np.asarray(y)
    if labels.dtype.kind == "U" and not isinstance(y, np.ndarray):
        labels = np.asarray(y, object)  # NumPy would turn a NaN among strings into "nan".
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1 or not labels.size:
        raise ValueError(
            f"{name} has shape {labels.shape}. Give one label for each row; for one-hot rows, "
            f"{name}.argmax(axis=1)."
        )
    bad = ~np.isfinite(labels) if labels.dtype.kind == "f" else pd.isna(labels)
    if bad.any():
        raise ValueError(f"{name} has no label at row {np.argmax(bad)}. Drop such rows.")
    if labels.dtype.kind == "f" and (fractional := labels != labels.round()).any():
        raise ValueError(
            f"{name} holds {labels[fractional][0]} at row {np.argmax(fractional)}, which is "
            "continuous and no class label. Use regression, or pass the labels as text."
        )
    try:
        classes, codes = np.unique(labels, return_inverse=True)
    except TypeError as error:
        raise ValueError(
            f"{name} mixes text and numbers, or holds other labels that cannot be sorted. Make "
            "the labels one type, such as text."
        ) from error
    if len(classes) < 2:
        raise ValueError(f"{name} holds only one class, {classes[0]}. At least two are needed.")
    if classes.dtype.kind in "mM" and isinstance(classes[0].item(), int):
        classes = pd.Index(classes).to_numpy(object)  # NumPy turns nanoseconds into bare numbers.
    return classes, codes
