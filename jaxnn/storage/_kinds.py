"""The classes that a file may name. The keys are the format; the code may be renamed freely."""

from typing import Any

from jaxnn._data.columns import Columns
from jaxnn.models._intervals import ErrorSample
from jaxnn.models._spread import Spread
from jaxnn.models.dynamic import DynamicModel
from jaxnn.models.model import Classifier, Model, Regressor
from jaxnn.networks._simulator import Blend, Peak, Simulator
from jaxnn.networks.combinators import Branch, Chain, Feedback
from jaxnn.networks.dynamics import Integrator, PresetDelay, TappedDelay
from jaxnn.networks.ensemble import Ensemble
from jaxnn.networks.graph import Graph
from jaxnn.networks.layers import Activation, Dense
from jaxnn.networks.radial import Radial
from jaxnn.networks.repair import Repair
from jaxnn.networks.wiring import Gain, Rescale, Select


def _fields(*fields: str, **renamed: str) -> dict[str, str]:
    """The attribute for each field of the file: its namesake, or `field="attribute"`."""
    return {field: field for field in fields} | renamed


_MODEL = _fields(
    "net", "params", "input_scaling", "output_scaling", "columns", "output_names", "summary", "flat"
) | _fields("repair")
_GRAPH = _fields("inputs", "outputs", "edges", "order", "activation", "propagation", "neurons")

# The order of the fields is the order in which the caller's own parts are taken from `like`.
KINDS: dict[str, tuple[type, dict[str, str]]] = {
    "Model": (Model, _MODEL),
    "Classifier": (Classifier, _MODEL),
    "Regressor": (Regressor, _MODEL | _fields("errors", "spread")),
    "DynamicModel": (
        DynamicModel,
        _MODEL | _fields("past_length", "primed", "errors", "sample_time"),
    ),
    "Columns": (Columns, _fields("categories", "names", "gaps", "empty", "dates", "spellings")),
    "Spread": (Spread, _fields("curves", "never_negative", "ranges")),
    "ErrorSample": (ErrorSample, _fields("sizes", "usual")),
    "Dense": (Dense, _fields("in_size", "out_size", "transfer", "bias", "recurrent")),
    "Activation": (Activation, _fields("size", "transfer")),
    "Radial": (Radial, _fields("in_size", "out_size")),
    "Graph": (Graph, _GRAPH | _fields("threshold", "initial")),
    "Select": (Select, _fields("in_size", "channels")),
    "Gain": (Gain, _fields("matrix")),
    "Rescale": (Rescale, _fields("offset", "gain", "shift")),
    "Repair": (Repair, _fields("in_size", "bounds", "filled", "flagged", "dropped")),
    "Peak": (Peak, _fields("size")),
    "Blend": (Blend, _fields("size")),
    "TappedDelay": (TappedDelay, _fields("size", "delays", "initial")),
    "PresetDelay": (PresetDelay, _fields("size")),
    "Integrator": (Integrator, _fields("size", "dt", "method", "leak", "initial")),
    "Chain": (Chain, _fields("blocks")),
    "Branch": (Branch, _fields("blocks", "merge")),
    "Feedback": (Feedback, _fields("blocks")),
    "Ensemble": (Ensemble, _fields("member", "size", "average")),
    "Simulator": (Simulator, _fields("blocks", "reach", "loop", "with_members")),
}
FORMAT_OF_KIND = {"Peak": 2, "Simulator": 2, "Repair": 3, "Spread": 3}
"""The format that brought each class in, if that is not the first."""
FORMAT_OF_FIELD = dict.fromkeys(
    ["sample_time", "repair", "spread", "gaps", "empty", "dates", "spellings"], 3
)
"""Likewise for fields. A file leaves these out while they are empty."""
NAMES = {kind: name for name, (kind, _) in KINDS.items()}


def fields_of(value: Any) -> dict[str, Any]:
    """What a file keeps of `value`, by the file's names."""
    attributes = KINDS[NAMES[type(value)]][1]
    fields = {field: getattr(value, attribute) for field, attribute in attributes.items()}
    return {field: each for field, each in fields.items() if field not in FORMAT_OF_FIELD or each}
