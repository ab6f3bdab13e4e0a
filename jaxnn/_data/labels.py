"""Class labels as numbers."""

from typing import Any

import numpy as np

from jaxnn import _pandas as pd
from jaxnn._data.categories import level_of_each
from jaxnn._data.cells import is_missing
from jaxnn._data.tables import as_pandas


def label_slips(y: Any) -> dict[str, str]:
    """For each label that is a slip for another, by spaces or case, the usual one as written."""
    labels = pd.Series(np.asarray(as_pandas(y), object).ravel())
    if pd.api.types.infer_dtype(labels) != "string":
        return {}
    labels = labels[~is_missing(labels)]
    level = level_of_each(labels, fold_case=True)
    usual = {level[label]: label for label in labels.value_counts().index[::-1]}
    return {label: usual[its] for label, its in level.items() if usual[its] != label}


def encode_labels(
    name: str, y: Any, gaps: bool = False, repair: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes of the labels `y`, and each row's place among them.

    With `gaps`, a missing label has the place -1. With `repair`, "" and "?" are missing too, and
    `label_slips` are corrected.
    """
    labels = np.asarray(y := as_pandas(y))
    if labels.dtype.kind == "U" and not isinstance(y, np.ndarray):
        labels = np.asarray(y, object)  # NumPy would turn a NaN among strings into "nan".
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1 or not labels.size:
        raise ValueError(
            f"{name} has shape {labels.shape}. Give one label for each row; for one-hot rows, "
            f"{name}.argmax(axis=1)."
        )
    missing = ~np.isfinite(labels) if labels.dtype.kind == "f" else pd.isna(labels)
    missing |= np.ma.getmask(y).ravel()
    if repair and labels.dtype.kind in "OU":
        missing |= is_missing(pd.Series(labels, dtype=object))
    if missing.all() or (missing.any() and not gaps):
        cure = "Label some rows." if gaps else "Drop such rows."
        raise ValueError(f"{name} has no label at row {np.argmax(missing)}. {cure}")
    if labels.dtype.kind == "f" and (fractional := ~missing & (labels != labels.round())).any():
        raise ValueError(
            f"{name} holds {labels[fractional][0]} at row {np.argmax(fractional)}, which is "
            "continuous and no class label. Use regression, or pass the labels as text."
        )
    if missing.any():  # Without their gaps, a frame's nullable integers stay integers.
        labels = np.asarray(y[~missing]).ravel() if hasattr(y, "iloc") else labels[~missing]
    if repair and labels.dtype.kind in "OU" and (slips := label_slips(labels)):
        labels = np.array([slips.get(label, label) for label in labels.tolist()], labels.dtype)
    codes = np.full(len(missing), -1)
    try:
        classes, codes[~missing] = np.unique(labels, return_inverse=True)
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
