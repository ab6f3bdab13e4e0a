"""A whole model as an ONNX file: its inputs, its state, its outputs and their names."""

import json
import os
from typing import Any

import jax
import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper

from jaxnn._checks import choose
from jaxnn._data.columns import Columns
from jaxnn._files import written_whole
from jaxnn._numerics import same_structure
from jaxnn.models.base import BaseModel
from jaxnn.models.dynamic import DynamicModel
from jaxnn.models.model import Classifier
from jaxnn.networks._simulator import memory_length
from jaxnn.networks.network import Network, State
from jaxnn.onnx._blocks import step
from jaxnn.onnx._builder import INDEX, Builder, Signal
from jaxnn.onnx._inputs import encoded_inputs, without_gaps
from jaxnn.onnx._labels import label_tensor

FORMAT_VERSION = 3
OPSET, IR_VERSION = 19, 9


def export(
    model: BaseModel,
    path: str | os.PathLike[str],
    *,
    dtype: DTypeLike = "float64",
    measured: bool = False,
) -> None:
    """Write a model with its scaling and members, for any number of rows.

    The file takes `x`, (batch, columns), in the data's units, or one input per column if some
    are categories or dates. It returns `y`, or a classifier's `label` and `probabilities`. A
    dynamic model is written as one tick, which also takes `state` and returns `next_state`; start
    from zeros.

    A row with infinity, an unknown category, an overflow, or a gap in a column that had none in
    training gets NaN, and no class. So does a tick at which a `DynamicModel` has diverged.

    Args:
        model: A model made of jaxnn's own blocks. For bare parameters, `Model(net, params)`.
        path: The file to write.
        dtype: The type of the file's inputs, outputs and scaling. In "float64", large offsets
            lose nothing, and the layers still compute in the type of their parameters. Pass
            "float32" for a runtime that has no float64.
        measured: For a `DynamicModel`: make `x` the row [u, y, κ]. With κ = 1, later
            ticks go on from the measured y, and with κ = 0 from the model's own output.
    """
    if not isinstance(model, BaseModel):
        raise TypeError(
            f"model must be a Model, got {type(model).__name__}. For a network and its "
            "parameters, pass jaxnn.Model(net, params)."
        )
    name = dtype if isinstance(dtype, str) else np.dtype(dtype).name
    graph = Builder(np.dtype(choose("dtype", name, {"float64": float, "float32": np.float32})))
    if measured:
        model = _taking_measurements(model)
    net, params = model.as_network()
    if graph.wide == np.float32:
        _check_resolution(model)
    columns = model._columns
    x = encoded_inputs(graph, columns)
    start = _flattened(net.initial_state(), ())
    state = _unpacked(graph, net, start)
    state, y = step(graph, net, jax.tree.map(np.asarray, params), state, x)
    x = without_gaps(graph, columns, x)
    outputs = _outputs(graph, model, _if_finite(graph, x, y), net.out_size)
    if len(start):
        packed = _if_finite(graph, x, graph.join(jax.tree.leaves(state)))
        outputs["next_state"] = graph.math("Sub", packed, start), (len(start),)
    file = helper.make_model(
        graph.finish(outputs),
        producer_name="jaxnn",
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
    )
    helper.set_model_props(file, _metadata(model, columns, graph.wide))
    onnx.checker.check_model(file, full_check=True)
    with written_whole(path) as target:
        target.write(file.SerializeToString())


def flat_state(model: BaseModel, state: State) -> np.ndarray:
    """A state from `model.net.simulate` as the exported file takes it, (batch, size)."""
    initial = model.net.initial_state()
    if not model.net.is_dynamic or not same_structure(state, initial):
        raise ValueError("state does not fit this model. Take it from model.net.simulate.")
    first, single = jax.tree.leaves(state)[0], jax.tree.leaves(initial)[0]
    batch = np.shape(first)[: np.ndim(first) - np.ndim(single)]
    start = _flattened(initial, ())
    return _flattened(state, batch).reshape(-1, len(start)) - start


def _taking_measurements(model: BaseModel) -> DynamicModel:
    if not isinstance(model, DynamicModel):
        raise ValueError("measured=True is for a DynamicModel, as from fit_dynamics. Leave it out.")
    if memory_length(model.net.member) is None:
        raise ValueError("Measured outputs cannot set a hidden state. Leave measured=True out.")
    return model.with_loop("steered")


def _flattened(state: State, batch: tuple[int, ...]) -> np.ndarray:
    parts = [np.asarray(leaf, float).reshape(*batch, -1) for leaf in jax.tree.leaves(state)]
    return np.concatenate([np.zeros((*batch, 0)), *parts], axis=-1)


def _unpacked(graph: Builder, net: Network, start: np.ndarray) -> State:
    """The file's state is the network's minus its initial one, so zeros always start a run."""
    leaves, structure = jax.tree.flatten(net.initial_state())
    if not leaves:
        return net.initial_state()
    packed = graph.math("Add", graph.input("state", graph.wide, len(start)), start)
    places = np.split(np.arange(len(start)), np.cumsum([np.size(leaf) for leaf in leaves])[:-1])
    return jax.tree.unflatten(structure, [graph.take(packed, place) for place in places])


def _if_finite(graph: Builder, x: Signal | None, y: Signal) -> Signal:
    """`y` in the file's type, and NaN in the rows where `x` is not finite."""
    y = graph.cast(y, graph.wide)
    return y if x is None else graph.nan_unless(graph.finite(x), y)


def _outputs(
    graph: Builder, model: BaseModel, y: Signal, size: int
) -> dict[str, tuple[Signal, Any]]:
    answered = graph.finite(y)
    y = graph.nan_unless(answered, y)
    if (classes := _classes(model)) is None:
        return {"y": (graph.take(y, 0), ()) if model.flat else (y, (size,))}
    labels, winner = label_tensor(classes, graph.wide), graph.node("ArgMax", [y], INDEX, axis=1)
    place = graph.node("Where", [answered, winner, graph.constant(len(classes), INDEX)], INDEX)
    label = graph.indexed("Gather", graph.constant(labels, labels.dtype), graph.take(place, 0))
    return {"label": (label, ()), "probabilities": (y, (size,))}


def _classes(model: BaseModel) -> list[Any] | None:
    return model.classes.tolist() if isinstance(model, Classifier) else None


def _metadata(model: BaseModel, columns: Columns, wide: np.dtype[Any]) -> dict[str, str]:
    classes = _classes(model)
    no_class = classes and label_tensor(classes, wide).item(-1)
    entries = {
        "format": FORMAT_VERSION,
        "columns": columns.names,
        "categories": columns.categories if any(columns.categories) else None,
        "gaps": columns.gaps or None,
        "dates": columns.dates or None,
        "sample_time": model.sample_time if isinstance(model, DynamicModel) else None,
        "outputs": None if isinstance(model, Classifier) else model.output_names,
        "classes": classes,
        "no_class": None if isinstance(no_class, float) else no_class,  # JSON has no NaN.
    }
    return {
        f"jaxnn.{name}": json.dumps(value, default=str, ensure_ascii=False)
        for name, value in entries.items()
        if value is not None
    }


def _check_resolution(model: BaseModel) -> None:
    """Refuse float32 if its rounding would pass a hundredth of a column's spread."""
    outputs = model.output_scaling and model.output_scaling.inverse()
    for side, scaling in {"Input": model.input_scaling, "Output": outputs}.items():
        steps = np.abs(scaling.offset) * scaling.gain * np.finfo(np.float32).eps if scaling else 0
        if scaling and (blurred := np.abs(steps) > 0.01).any():
            column = int(np.argmax(blurred))
            raise ValueError(
                f"{side} {column} varies too little around {scaling.offset[column]:g} for float32 "
                "to resolve it. Export with dtype='float64'."
            )
