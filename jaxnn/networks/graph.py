"""Networks of single, named neurons with any edges between them: Kriesel's (N, V, w)."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxnn._checks import choose, finite_array
from jaxnn._data.tables import column_names, match_columns
from jaxnn._engine.graph_draw import draw_graph
from jaxnn._engine.programs import jit_per_network
from jaxnn._engine.topology import Name, Names, Topology
from jaxnn._numerics import Params, as_index, default_float, float_type
from jaxnn.initializers.initializer import Initializer
from jaxnn.networks import _graph_checks as checks
from jaxnn.networks._graph_update import plan
from jaxnn.networks.network import Block, State, check_params, check_shapes
from jaxnn.transfer import Transfer, as_transfer

MAX_MATRIX_NEURONS = 20_000


class Graph(Block):
    """Neurons and directed edges: netⱼ = Σᵢ wᵢⱼ aᵢ, and then aⱼ = f(netⱼ - Θⱼ).

    The parameters are {"weight": one for each of `edges`, "threshold": one for each of `units`}.
    A dynamic graph's state is the activation of each of `units`.

    Attributes:
        inputs: The neurons that hold the input. A name is a string or a whole number.
        outputs: The neurons whose activations are the output.
        edges: Pairs (source, target).
        order: In "topological" order each neuron waits for its sources, so one tick takes the
            input to the output, and there can be no cycle. In "synchronous" order all neurons
            update at once, from the present input and the activations of the tick before.
        activation: A function for all neurons, or a dict of them by name or tuple of names.
            Otherwise hidden neurons are tanh and outputs linear. Each is a transfer function,
            or your own `f(net, previous, threshold)` of one neuron's three numbers.
        propagation: Replaces the weighted sum: `f(activations, weights)` turns the two vectors
            that enter one neuron, in the order of `inputs` and then `units`, into its net input.
        neurons: The neurons, in the order of the weight matrix; by default the inputs, the hidden
            neurons as the edges mention them, and the outputs.
        threshold: Whether the neurons have thresholds.
        initial: The activations before the first tick: a number, or a dict by name.

    References:
        Kriesel, *A Brief Introduction to Neural Networks*, chapter 3.

    Examples:
        >>> net = jaxnn.Graph(["a", "b"], ["y"], [("a", "y"), ("b", "y")])
        >>> print(net.apply({"weight": [2, 3], "threshold": [1]}, [1, 1]))
        [4.]
    """

    inputs: Any
    outputs: Any
    edges: Any
    order: str = "topological"
    activation: Any = dataclasses.field(default=None, kw_only=True)
    propagation: Any = dataclasses.field(default=None, kw_only=True)
    neurons: Any = dataclasses.field(default=None, kw_only=True)
    threshold: bool = dataclasses.field(default=True, kw_only=True)
    initial: Any = dataclasses.field(default=0.0, kw_only=True)

    def __post_init__(self) -> None:
        choose("order", self.order, dict.fromkeys(["topological", "synchronous"]))
        if not (self.propagation is None or callable(self.propagation)):
            raise TypeError("propagation must be a function of (activations, weights), or None.")
        inputs = checks.check_names("inputs", self.inputs)
        outputs = checks.check_names("outputs", self.outputs)
        if not outputs:
            raise ValueError("outputs is empty. Name at least one neuron.")
        edges = checks.check_edges(self.edges, inputs)
        neurons = checks.check_neurons(self.neurons, inputs, outputs, edges)
        self._normalize(inputs=inputs, outputs=outputs, edges=edges, neurons=neurons)
        self._normalize(
            activation=checks.check_groups(self.activation, self.units, outputs),
            initial=checks.check_initial(self.initial, self.units),
            in_size=len(inputs),
            out_size=len(outputs),
        )
        plan(self.topology, self.levels, self.propagation)  # Refuses what cannot be updated.

    @functools.cached_property
    def units(self) -> Names:
        """The neurons that are not inputs, in the order of the thresholds and of the state."""
        inputs = set(self.inputs)
        return tuple(name for name in self.neurons if name not in inputs)

    @functools.cached_property
    def topology(self) -> Topology:
        """The graph as arrays, with the neurons numbered as `inputs + units`."""
        return Topology.of(self.inputs, self.units, self.outputs, self.edges, self.activation)

    @property
    def levels(self) -> list[np.ndarray]:
        """The numbers of the neurons that update together, in the order of their updates."""
        return self.topology.levels if self.order == "topological" else [self.topology.units]

    @functools.cached_property
    def is_dynamic(self) -> bool:
        return self.order == "synchronous" or any(map(checks.has_memory, self.topology.functions))

    def initial_state(self) -> State:
        if not self.is_dynamic:
            return ()
        if isinstance(self.initial, float):
            return np.full(len(self.units), self.initial)
        values = dict(self.initial)
        return np.array([values.get(name, 0.0) for name in self.units])

    def step(self, params: Params, state: State, x: Array) -> tuple[State, Array]:
        params = check_shapes(self, params)
        dtype, count = float_type(params, x), len(self.units)
        a = jnp.concatenate(
            [x, state if self.is_dynamic else jnp.zeros((count, *x.shape[1:]), dtype)], dtype=dtype
        )
        weight = jnp.asarray(params["weight"], dtype)
        threshold = jnp.asarray(params.get("threshold", np.zeros(count)), dtype)
        for update in plan(self.topology, self.levels, self.propagation):
            a = update(weight, jnp.pad(threshold, (self.in_size, 0)), a)
        return a[self.in_size :] if self.is_dynamic else state, a[as_index(self.topology.outputs)]

    def draw(self, key: Array, initializer: Initializer) -> Params:
        weight, threshold = _draw(self, key, initializer)
        drawn = {"weight": weight, "threshold": threshold[self.in_size :]}
        return {name: drawn[name] for name in self._shapes}

    def passes(self, inputs: np.ndarray) -> np.ndarray:
        return self.topology.reached(inputs, self.levels)

    @property
    def output_transfers(self) -> frozenset[Transfer]:
        outputs = set(self.outputs)
        return frozenset(as_transfer(f) for names, f in self.activation if outputs & set(names))

    def activations(self, params: Params, x: Any) -> dict[Name, np.ndarray]:
        """Every neuron's activation by name: for each row of `x`, or each tick if it is dynamic."""
        net = self._showing_everything
        a = net.simulate(params, x)[1] if net.is_dynamic else net.apply(params, x)
        return dict(zip(self.neurons, np.moveaxis(np.asarray(a), -1, 0), strict=True))

    def get_activations(self, state: State) -> dict[Name, Array]:
        """The activations held in a `state`, by name."""
        return dict(zip(self.units, jnp.moveaxis(self._as_state(state), -1, 0), strict=True))

    def set_activations(self, state: State, values: Mapping[Name, Any]) -> State:
        """A copy of `state` in which the named neurons have these activations."""
        checks.check_units("values", values, self.units)
        state, place = self._as_state(state), {name: i for i, name in enumerate(self.units)}
        for name, value in values.items():
            state = state.at[..., place[name]].set(jnp.asarray(value, state.dtype))
        return state

    def to_matrix(self, params: Params) -> np.ndarray:
        """The square weight matrix over `neurons`. Rows are sources, and 0 means no edge."""
        if len(self.neurons) > MAX_MATRIX_NEURONS:
            raise ValueError(
                f"A matrix of {len(self.neurons):,} neurons passes the limit of "
                f"{MAX_MATRIX_NEURONS:,}. Read zip(net.edges, params['weight']) instead."
            )
        weight = check_params(self, params)["weight"]
        place = {name: index for index, name in enumerate(self.neurons)}
        source, target = np.array([(place[s], place[t]) for s, t in self.edges]).T
        matrix = np.zeros((len(place), len(place)), weight.dtype)
        matrix[source, target] = weight
        return matrix

    @classmethod
    def from_matrix(
        cls,
        matrix: Any,
        inputs: Any,
        outputs: Any,
        *,
        neurons: Any = None,
        thresholds: Any = 0.0,
        **options: Any,
    ) -> tuple["Graph", Params]:
        """The graph with an edge for each entry that is not 0, and its parameters.

        Args:
            matrix: The square weight matrix, with the sources as rows.
            inputs: The names of the input neurons.
            outputs: The names of the output neurons.
            neurons: The name of each row; by default a data frame's index, or else 0, 1, 2, ...
            thresholds: A number, one for each neuron that is no input, or a dict by name.
            options: The other arguments of `Graph`, such as `order`.
        """
        if column_names(matrix) and set(matrix.columns) == set(matrix.index):
            neurons = list(matrix.index if neurons is None else neurons)
            matrix = match_columns("matrix", matrix, neurons).loc[neurons]
        neurons = column_names(matrix) if neurons is None else neurons
        values = np.atleast_1d(finite_array("matrix", matrix))
        names = checks.check_names("neurons", range(len(values)) if neurons is None else neurons)
        if values.shape != (len(names), len(names)):
            raise ValueError(
                f"matrix has shape {values.shape}. Give it a row and a column for each of the "
                f"{len(names)} neurons."
            )
        edges = [(names[source], names[target]) for source, target in np.argwhere(values)]
        net = cls(inputs, outputs, edges, neurons=names, **options)
        if strangers := sorted(set(net.neurons) - set(names), key=str):
            raise ValueError(f"matrix has no row for {strangers[0]!r}. Name the rows in neurons=.")
        if isinstance(thresholds, Mapping):
            checks.check_units("thresholds", thresholds, net.units)
            thresholds = [thresholds.get(name, 0.0) for name in net.units]
        theta = finite_array("thresholds", thresholds)
        theta = theta if theta.ndim else np.full(len(net.units), theta)
        given = {"weight": values[values != 0], "threshold": theta}
        return net, check_params(net, {k: given[k].astype(default_float()) for k in net._shapes})

    def outline(self) -> list[str]:
        counts = f"{len(self.neurons):,} neurons, {len(self.edges):,} edges"
        lines = [f"{super().outline()[0]}, {counts}, {self.order}"]
        for names, function in self.activation:
            more = f" and {len(names) - 8:,} more" if len(names) > 8 else ""
            label = getattr(function, "__name__", function)
            lines.append(f"  {label}: {', '.join(map(str, names[:8]))}{more}")
        return lines

    @property
    def _shapes(self) -> dict[str, tuple[int, ...]]:
        thresholds = {"threshold": (len(self.units),)} if self.threshold else {}
        return {"weight": (len(self.edges),), **thresholds}

    @functools.cached_property
    def _showing_everything(self) -> "Graph":
        return dataclasses.replace(self, outputs=self.neurons)

    def _as_state(self, state: State) -> Array:
        if not self.is_dynamic:
            raise ValueError("This graph keeps no activations. Use net.activations(params, x).")
        values = jnp.asarray(state)
        if values.shape[-1:] != (len(self.units),):
            raise ValueError("state does not fit this graph. Start from net.initial_state().")
        return values.astype(float_type(values))


@jit_per_network
def _draw(net: Graph, key: Array, initializer: Initializer) -> tuple[Array, Array]:
    def all_at_once(weight: Array, threshold: Array, a: Array) -> Array:
        (update,) = plan(net.topology, [net.topology.units], net.propagation)
        return update(weight, threshold, a)

    return draw_graph(net.topology, key, initializer, all_at_once, net.order == "synchronous")
