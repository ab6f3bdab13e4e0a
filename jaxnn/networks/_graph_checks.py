"""From the caller's description of a neuron graph to checked, hashable tuples."""

import collections
import inspect
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

from jaxnn import transfer
from jaxnn._checks import real_number
from jaxnn._engine.topology import Edges, Name, Names, is_collective


def check_names(what: str, names: Any) -> Names:
    """One name or several, as a tuple of distinct names."""
    if isinstance(names, set | frozenset):
        raise TypeError(f"{what} is a set, which has no order. Pass a list.")
    several = isinstance(names, Iterable) and not isinstance(names, str)
    listed = tuple(_name(what, name) for name in (names if several else [names]))
    _refuse_repeats(what, listed)
    return listed


def check_edges(edges: Any, inputs: Names) -> Edges:
    """`edges` as distinct (source, target) pairs, none of which enters an input."""
    if isinstance(edges, Mapping | set | frozenset) and not hasattr(edges, "data"):
        raise TypeError("edges must be a list of (source, target): the weights follow its order.")
    pairs, entrances = [], set(inputs)
    for edge in edges:
        if isinstance(edge, str) or not hasattr(edge, "__len__") or len(edge) != 2:
            raise ValueError(f"Each edge must be a pair (source, target), got {edge!r}.")
        pair = _name("edges", edge[0]), _name("edges", edge[1])
        if pair[1] in entrances:
            raise ValueError(
                f"The edge {pair} enters the input {pair[1]!r}, which only holds what you feed "
                "it. Send the edge to another neuron."
            )
        pairs.append(pair)
    if not pairs:
        raise ValueError("edges is empty. List at least one (source, target).")
    _refuse_repeats("edges", pairs)
    return tuple(pairs)


def check_neurons(neurons: Any, inputs: Names, outputs: Names, edges: Edges) -> Names:
    """Every neuron. Without the caller's list, a loose end is taken for a misspelt name."""
    ends = {*inputs, *outputs}
    if neurons is None:
        entered = {target for source, target in edges if source != target}
        left = {source for source, target in edges if source != target}
        known = ends | (entered & left)
        listed = tuple(name for edge in edges for name in edge if name not in ends)
        cure = (
            ": it is no input or output, and a hidden neuron needs an edge in and an edge out. "
            "Check its spelling, or list the hidden neurons in neurons=."
        )
    else:
        listed = check_names("neurons", neurons)
        known, cure = ends | set(listed), ". Check its spelling, or add it to neurons."
    for edge in edges:
        for name in edge:
            if name not in known:
                raise ValueError(f"The edge {edge} names the unknown neuron {name!r}{cure}")
    if neurons is None and (idle := set(outputs) - set(inputs) - {t for _, t in edges}):
        name = next(name for name in outputs if name in idle)
        raise ValueError(f"No edge enters the output {name!r}. Check its spelling, or add one.")
    present = set(listed)
    return tuple(dict.fromkeys([*(n for n in inputs if n not in present), *listed, *outputs]))


def check_groups(activation: Any, units: Names, outputs: Names) -> tuple[tuple[Names, Any], ...]:
    """Pairs (neurons, function), in which each of the `units` appears once."""
    if isinstance(activation, str) or callable(activation):
        activation = [(units, activation)]
    group_of: dict[Name, tuple[Any, int]] = {}
    for index, (names, function) in enumerate(_pairs(activation or ())):
        function = function if has_memory(function) else transfer.as_transfer(function)
        for name in check_names("activation", names):
            if name in group_of:
                raise ValueError(f"activation gives {name!r} two functions. Keep one.")
            # Neurons with the same function are computed together, unless they compete.
            group_of[name] = function, index if is_collective(function) else 0
    check_units("activation", group_of, units)
    groups, last = collections.defaultdict(list), set(outputs)
    for name in units:
        default = transfer.purelin if name in last else transfer.tansig
        groups[group_of.get(name, (default, 0))].append(name)
    return tuple((tuple(names), function) for (function, _), names in groups.items())


def check_initial(initial: Any, units: Names) -> Any:
    """A number for all the units, or pairs (name, number) for some."""
    if not isinstance(initial, Mapping | tuple | list):
        return real_number("initial", initial)
    values = {name: real_number(f"initial[{name!r}]", value) for name, value in _pairs(initial)}
    check_units("initial", values, units)
    return tuple((name, values[name]) for name in units if name in values)


def check_units(what: str, names: Iterable[Name], units: Names) -> None:
    """Refuse names that are inputs, or no neurons at all."""
    known = set(units)
    if unknown := [name for name in names if name not in known]:
        shown = ", ".join(map(repr, units[:10])) + (", ..." if len(units) > 10 else "")
        raise ValueError(
            f"{what} names {unknown[0]!r}, which is no hidden or output neuron. Those are {shown}."
        )


def has_memory(function: Any) -> bool:
    """Whether it is an activation function f(net, previous, threshold), and not f(n)."""
    if isinstance(function, transfer.Transfer) or not callable(function):
        return False
    arguments = inspect.signature(function).parameters.values()
    return sum(a.default is a.empty and a.kind <= a.POSITIONAL_OR_KEYWORD for a in arguments) == 3


def _pairs(given: Any) -> list[Any]:
    pairs = list(given.items() if isinstance(given, Mapping) else given)
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
        raise TypeError(f"Expected a dict by neuron name, got {given!r}.")
    return pairs


def _name(what: str, name: Any) -> Name:
    if isinstance(name, str):
        return str(name)
    if isinstance(name, int | Integral):
        return int(name)
    raise TypeError(f"{what} holds {name!r}. Name each neuron with a string or a whole number.")


def _refuse_repeats(what: str, items: Any) -> None:
    if len(set(items)) < len(items):
        ((repeated, _),) = collections.Counter(items).most_common(1)
        raise ValueError(f"{what} lists {repeated!r} more than once. Keep one.")
