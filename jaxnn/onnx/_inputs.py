"""The file's inputs, encoded as `Columns.encode` does it.

A missing cell becomes NaN, which the model may fill. An unknown category becomes infinity, for
which no model has an answer.
"""

import numpy as np

from jaxnn._data.cells import MISSING_TEXT
from jaxnn._data.columns import Columns
from jaxnn._data.dates import CYCLES
from jaxnn.onnx._builder import Builder, Signal
from jaxnn.onnx._labels import as_tensor

_OUTPUT_NAMES = ("y", "label", "probabilities", "state", "next_state")


def encoded_inputs(graph: Builder, columns: Columns) -> Signal | None:
    """From `x` if all columns are numbers, and otherwise from an input for each."""
    if columns.all_numbers:
        count = len(columns.categories)
        return graph.input("x", graph.wide, count) if count else None
    parts = []
    for index, name in enumerate(_input_names(columns)):
        if columns.categories[index]:
            parts.append(_one_hot(graph, name, columns, index))
        else:
            column = graph.indexed("Unsqueeze", graph.input(name, graph.wide), [1])
            parts.append(_date(graph, column) if index in dict(columns.dates) else column)
    return graph.join(parts)


def without_gaps(graph: Builder, columns: Columns, x: Signal | None) -> Signal | None:
    """`x` with 0 for the NaNs that are allowed, so that it is finite in every sound row."""
    if x is None or not columns.gaps:
        return x
    return graph.zero_for_nan(x, np.isin(columns.sources, columns.gaps))


def _input_names(columns: Columns) -> list[str]:
    """The columns' names, with underscores added to any that is empty or taken."""
    names: dict[str, None] = {}
    for name in columns.labels:
        while not name or name in names or name in _OUTPUT_NAMES:
            name += "_"
        names[name] = None
    return list(names)


def _one_hot(graph: Builder, name: str, columns: Columns, index: int) -> Signal:
    levels, known = columns.categories[index] or (), columns.known_spellings(index)
    spellings = as_tensor(f"categories of column {name}", list(known), graph.wide)
    column = graph.indexed("Unsqueeze", graph.input(name, spellings.dtype), [1])
    ones = graph.cast(graph.test("Equal", column, spellings), graph.wide)
    if len(known) > len(levels):
        ones = graph.math(
            "MatMul", ones, [[at == each for each in levels] for at in known.values()]
        )
    found = graph.test("Greater", graph.indexed("ReduceSum", ones, [1]), 0)
    ones = graph.node("Where", [found, ones, graph.constant(np.inf, graph.wide)], graph.wide)
    if spellings.dtype == object:
        missing = graph.node("Or", [graph.test("Equal", column, [t]) for t in MISSING_TEXT], bool)
    else:
        missing = graph.node("IsNaN", [graph.cast(column, graph.wide)], bool)
    return graph.nan_unless(graph.node("Not", [missing], bool), ones)


def _date(graph: Builder, seconds: Signal) -> Signal:
    turns = graph.math("Div", graph.math("Mod", seconds, CYCLES, fmod=1), CYCLES)
    # Not every runtime has a cosine in float64.
    angles = graph.cast(graph.math("Mul", turns, 2 * np.pi), np.float32)
    return graph.join([seconds, graph.math("Sin", angles), graph.math("Cos", angles)])
