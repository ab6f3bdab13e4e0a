"""Models written by hand: a single neuron, and a neuron that combines other models."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from jaxnn._checks import finite_array, real_number
from jaxnn._numerics import default_float
from jaxnn.models.base import BaseModel
from jaxnn.models.model import Model, Regressor
from jaxnn.networks.combinators import Branch, Chain
from jaxnn.networks.recipes import mlp
from jaxnn.networks.wiring import Rescale
from jaxnn.transfer import TransferLike


def neuron(
    weights: ArrayLike, bias: float | None = 0.0, transfer: TransferLike = "logsig"
) -> Model:
    """One neuron, a = f(w·p + b). With `bias=None` it has no bias to train.

    Examples:
        >>> print(jaxnn.neuron([3, 2], bias=1.5, transfer="poslin").predict([-5, 8]))
        2.5
    """
    row = np.atleast_1d(finite_array("weights", weights))
    if row.ndim != 1:
        raise ValueError(f"weights has shape {row.shape}. Give a list with one for each input.")
    layer = {"weight": row[None].astype(default_float())}
    if bias is not None:
        layer["bias"] = np.array([real_number("bias", bias)], default_float())
    return Model(mlp([len(row), 1], output=transfer, bias=bias is not None), (layer,), flat=True)


def combine(
    models: Sequence[BaseModel],
    weights: ArrayLike,
    bias: float | None = 0.0,
    transfer: TransferLike | None = None,
) -> Model:
    """A neuron over the models' outputs: a = f(Σ wᵢ·modelᵢ(p) + b).

    The result is an ordinary model. It can be combined again, and all its weights can be trained
    with `jaxnn.train(*model.as_network(), x, y)`. The transfer f is logsig by default. To
    blend fitted regressors, pass `transfer="linear"`.
    """
    if (
        not isinstance(models, Sequence)
        or not all(isinstance(m, BaseModel) for m in models)
        or not models
    ):
        raise TypeError("models must be a list of models, such as those from jaxnn.neuron.")
    if transfer is None and any(isinstance(model, Regressor) for model in models):
        raise ValueError(
            "The default logsig would squash a regressor's units. Pass transfer='linear'."
        )
    columns = {model.columns for model in models if model.columns and model.columns.names}
    if len(columns) > 1:
        raise ValueError(
            "The models take different columns, or in another order. Fit them to one table."
        )
    # The inputs are centred once, in float64, since a float32 network would lose large offsets.
    centre = next((Rescale(m.input_scaling.offset) for m in models if m.input_scaling), None)
    nets, params = zip(*(_after(centre, model).as_network() for model in models), strict=True)
    below, top = Branch(nets), neuron(weights, bias, transfer or "logsig")
    if top.net.in_size != below.out_size:
        raise ValueError(
            f"weights has {top.net.in_size} entries, but the models have {below.out_size} outputs "
            "in all. Give one weight for each."
        )
    net = Chain([below, top.net])
    joined = net.join_params([below.join_params(params), top.params])
    return Model(
        net, joined, input_scaling=centre, columns=next(iter(columns), models[0].columns), flat=True
    )


def _after(centre: Rescale | None, model: BaseModel) -> BaseModel:
    """The same model, for inputs that have passed `centre`."""
    inputs = (model.repair or model.net).in_size
    if centre is None or centre.in_size != inputs:  # `Branch` names a wrong size.
        return model
    own = model.input_scaling or Rescale(np.zeros(centre.in_size))
    return model.replace(
        input_scaling=Rescale(np.subtract(own.offset, centre.offset), own.gain, own.shift)
    )
