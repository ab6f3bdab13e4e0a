"""Categories and class labels as tensors, in a type that keeps them apart."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxnn.onnx._builder import INDEX


def as_tensor(what: str, values: Sequence[Any], number_type: np.dtype[Any]) -> np.ndarray:
    """Numbers if they all are, and otherwise text. Large whole numbers are never rounded."""
    numbers = all(isinstance(value, int | float) for value in values)
    whole = numbers and all(value % 1 == 0 for value in values)
    largest = max(map(abs, values)) if whole else 0
    if not numbers or largest > np.iinfo(INDEX).max:
        tensor = np.array([v if isinstance(v, str) else str(v) for v in values], object)
    elif number_type.kind == "f" and largest < 2 ** (np.finfo(number_type).nmant + 1):
        tensor = np.array(values, number_type)
    else:
        tensor = np.array(values, INDEX)
    if len(set(tensor.tolist())) < len(values):
        kind, cure = ("text", "") if tensor.dtype == object else (tensor.dtype, " or use float64")
        raise ValueError(f"Some {what} are the same as {kind}. Rename them{cure}.")
    return tensor


def label_tensor(classes: Sequence[Any], wide: np.dtype[Any]) -> np.ndarray:
    """The classes, and last a label that is none of them."""
    integers = all(isinstance(label, int) for label in classes)
    labels = as_tensor("classes", classes, INDEX if integers else wide)
    unused: Any = {"f": np.nan, "i": -1, "O": ""}[labels.dtype.kind]
    while unused in labels:
        unused += "?" if labels.dtype == object else -1
    return np.append(labels, np.array(unused, labels.dtype))
