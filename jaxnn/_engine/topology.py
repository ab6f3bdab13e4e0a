"""A neuron graph as arrays of numbers, and the order in which its neurons can be updated."""

import functools
import graphlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from jax import Array

from jaxnn.transfer import Transfer

Name: TypeAlias = str | int
Names: TypeAlias = tuple[Name, ...]
Edges: TypeAlias = tuple[tuple[Name, Name], ...]
Update: TypeAlias = Callable[[Array, Array, Array], Array]
"""From the weights, the thresholds and all the activations, (N, ...), to new activations."""


@dataclass(frozen=True, eq=False)
class Topology:
    """Neurons are numbered with the inputs first.

    Attributes:
        names: Each neuron's name.
        in_size: The number of inputs.
        source: The neuron that each edge leaves.
        target: The neuron that each edge enters.
        outputs: The output neurons.
        functions: The activation function of each group.
        group: Each neuron's group; -1 for an input.
    """

    names: Names
    in_size: int
    source: np.ndarray
    target: np.ndarray
    outputs: np.ndarray
    functions: tuple[Any, ...]
    group: np.ndarray

    @classmethod
    def of(
        cls, inputs: Names, units: Names, outputs: Names, edges: Edges, groups: Any
    ) -> "Topology":
        number = {name: index for index, name in enumerate(inputs + units)}
        source, target = np.array([(number[s], number[t]) for s, t in edges], np.int32).T
        group = np.full(len(number), -1)
        for index, (names, _) in enumerate(groups):
            group[[number[name] for name in names]] = index
        last, functions = np.array([number[n] for n in outputs]), tuple(f for _, f in groups)
        return cls(inputs + units, len(inputs), source, target, last, functions, group)

    @property
    def size(self) -> int:
        return len(self.names)

    @property
    def units(self) -> np.ndarray:
        """The neurons that are not inputs."""
        return np.arange(self.in_size, self.size)

    @functools.cached_property
    def incoming(self) -> list[np.ndarray]:
        """For each neuron, the edges that enter it, ordered by their sources."""
        fan_in = np.bincount(self.target, minlength=self.size)
        return np.split(np.lexsort((self.source, self.target)), np.cumsum(fan_in)[:-1])

    def edges_into(self, neurons: np.ndarray) -> np.ndarray:
        return np.concatenate([self.incoming[neuron] for neuron in neurons])

    @functools.cached_property
    def leader(self) -> np.ndarray:
        """For neurons that compete, and so update as one, the first of them. Others lead alone."""
        leader = np.arange(self.size)
        for index, function in enumerate(self.functions):
            if is_collective(function):
                leader[self.group == index] = np.argmax(self.group == index)
        return leader

    @functools.cached_property
    def levels(self) -> list[np.ndarray]:
        """The units in topological order: each level needs only the inputs and earlier levels."""
        sources: dict[int, list[int]] = {unit: [] for unit in self.leader[self.units].tolist()}
        for source, target in self.leader[np.c_[self.source, self.target]].tolist():
            if source >= self.in_size:
                sources[target].append(source)
        sorter = graphlib.TopologicalSorter(sources)
        try:
            sorter.prepare()
        except graphlib.CycleError as error:
            path = [repr(self.names[neuron]) for neuron in error.args[1]]
            shown = " -> ".join(path if len(path) < 12 else [*path[:8], "...", path[-1]])
            tied = (np.bincount(self.leader)[error.args[1]] > 1).any()
            note = " (a softmax or compet group counts as one neuron)" if tied else ""
            raise ValueError(
                f"The cycle {shown} has no topological order{note}. Remove one of its edges, or "
                "pass order='synchronous'."
            ) from None
        depth, count = np.zeros(self.size, int), 0
        while ready := sorter.get_ready():
            depth[list(ready)], count = count, count + 1
            sorter.done(*ready)
        return split_by(self.units, depth[self.leader[self.units]])

    @functools.cached_property
    def on_cycle(self) -> np.ndarray:
        """Whether each edge lies on a cycle."""
        from scipy.sparse import coo_array, csgraph

        links = coo_array((np.ones(len(self.source)), (self.source, self.target)), [self.size] * 2)
        _, component = csgraph.connected_components(links, connection="strong")
        return component[self.source] == component[self.target]

    def reached(self, inputs: np.ndarray, levels: list[np.ndarray]) -> np.ndarray:
        """Which outputs the marked inputs reach, when `levels` are updated one after another."""
        marked = np.pad(inputs, (0, self.size - self.in_size))
        for level in levels:
            edges = self.edges_into(level)
            live = marked[self.source[edges]]
            targets = self.target[edges[live]]
            touched = self.leader[targets]
            marked[level] = np.isin(self.leader[level], touched)
        return marked[self.outputs]


def is_collective(function: Any) -> bool:
    """Whether an activation function acts on its group as a whole."""
    return isinstance(function, Transfer) and function.collective


def split_by(items: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    """The items that share each label, in rising order of the labels."""
    order = np.argsort(labels, kind="stable")
    return np.split(items[order], np.flatnonzero(np.diff(labels[order])) + 1)
