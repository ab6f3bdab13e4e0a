"""Which nodes are stored, in which order, and where.

A node that is not stored is computed where it is read, which fuses it with its user.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from jaxnn._lanes.graph import Loop, Node, Region, terms

SHORT = 4  # A sum of so few terms is written out.
_HEAVIEST = 160  # Instructions for one element.
_LIGHT = 24  # The most that may follow a long sum, for each of its accumulators.
_HEAVY = {"tanh", "exponential", "exponential_minus_one", "log", "log_plus_one"}
_IN_MEMORY = ("argument", "carried", "result")


@dataclass(eq=False)
class Step:
    """A loop of the program, or a nest of loops that stores `nodes` of one shape.

    Attributes:
        countdown: The number of steps after it in its region.
        weight: Roughly its instructions for one element, outside any long sum.
        factors: With a long sum: for each of its factors, the axes along which that changes.
    """

    nodes: list[Node]
    region: Region
    countdown: int
    weight: int = 0
    factors: tuple[tuple[int, ...], ...] | None = None

    @property
    def plain(self) -> bool:
        """Whether it can take on more elementwise work."""
        return bool(self.nodes) and self.nodes[0].elementwise and self.factors is None


class _Use(NamedTuple):
    """A `step` reads a node. With an empty `path`, at the very index that it is computing.

    Attributes:
        path: The views and sums on the way, or which of a loop's values it is.
        repeated: Each element may be read many times.
        as_base: It is the array that an update changes.
    """

    step: Step
    path: tuple[Hashable, ...] = ()
    repeated: bool = False
    as_base: bool = False


@dataclass
class Schedule:
    """The steps of each region, in reverse.

    Attributes:
        in_place: Nodes that are stored over the carried value which they replace.
        taken_over: Carried values that live on in the memory of their initial ones.
    """

    steps: dict[Region, list[Step]] = field(default_factory=lambda: defaultdict(list))
    in_place: dict[Node, Node] = field(default_factory=dict)
    taken_over: set[Node] = field(default_factory=set)

    def add(self, nodes: list[Node], region: Region) -> Step:
        self.steps[region].append(step := Step(nodes, region, len(self.steps[region])))
        return step


def schedule(nodes: list[Node], outputs: Sequence[Node], top: Region) -> Schedule:
    """Goes backward, so that all uses of a node are known when its turn comes."""
    plan, uses = Schedule(), defaultdict[Node, set[_Use]](set)
    entered: dict[Region, Step] = {}
    step_of: dict[Node, Step] = {}

    def read(node: Node, use: _Use) -> None:
        while use.step.region is not node.region:
            use = _Use(entered[use.step.region], ("inside",), repeated=True)
        uses[node].add(use)

    end = plan.add([], top)
    for place, node in enumerate(outputs):
        read(node, _Use(end, (place,)))
    for node in reversed(nodes):
        if node.op == "loop":
            body, initial, _, following = node.detail
            entered[body], end = plan.add([node], node.region), plan.add([], body)
            for place, (first, then) in enumerate(zip(initial, following, strict=True)):
                read(first, _Use(entered[body], (place,)))
                read(then, _Use(end, (place,)))
        elif node.op != "constant" and node.size and not (node.shape and node.op in _IN_MEMORY):
            own = uses[node]
            if _must_be_stored(node, own):
                step_of[node] = _join(plan, node, own) or plan.add([node], node.region)
                own = {_Use(step_of[node])}
            for use in own:
                _weigh(node, use)
                for operand, further in _operand_uses(node, use):
                    read(operand, further)

    for step in entered.values():
        _share_memory(plan, step.nodes[0].detail, uses, step_of)
    return plan


def _share_memory(
    plan: Schedule, loop: Loop, uses: dict[Node, set[_Use]], step_of: dict[Node, Step]
) -> None:
    """Spare a loop the copying of its arrays, where no reader can notice."""
    masked = loop.carried[0].varying
    for first, old, new in zip(loop.initial, loop.carried, loop.following, strict=True):
        own = new.region is loop.body and new in step_of and new.varying == old.varying
        unread = own and all(_comes_in_time(use, step_of[new]) for use in uses[old])
        if old.shape and unread and not masked:
            plan.in_place.setdefault(new, old)
        last_use = first.region is loop.body.parent and len(uses[first]) == 1
        if old.shape and first.op == "result" and last_use and first.varying == old.varying:
            plan.taken_over.add(old)


def scattered(node: Node) -> bool:
    """Whether each lane reads from another place."""
    return node.op == "view" and any(start.varying for start in node.operands[1:])


def _must_be_stored(node: Node, uses: set[_Use]) -> bool:
    ends_a_body = node.region.depth and any(not use.step.nodes for use in uses)
    if not node.shape or ends_a_body:
        return True
    if node.op in ("view", "iota", "empty") and not scattered(node):
        return False
    (use, *others) = uses
    if others or use.repeated or use.step.weight > _HEAVIEST:
        return True
    if node.op == "update":
        return not use.as_base
    if scattered(node):  # It gets tiles that suit it, unless it only starts a loop.
        return not (use.step.nodes and use.step.nodes[0].op == "loop" and len(use.path) == 1)
    if node.op != "reduce" or terms(node) <= SHORT:
        return False
    in_a_sum = any(isinstance(each, Node) and each.op != "view" for each in use.path)
    return in_a_sum or not use.step.plain or len(use.step.nodes) > 1 or use.step.weight > _LIGHT


def _join(plan: Schedule, node: Node, uses: set[_Use]) -> Step | None:
    """Put `node` in a later nest of its shape, if no reader needs it sooner."""
    if not node.elementwise or not node.shape:
        return None
    latest = max(use.step.countdown + bool(use.path or use.repeated) for use in uses)
    for step in plan.steps[node.region][latest:]:
        if step.plain and step.nodes[0].shape == node.shape and step.weight <= _HEAVIEST:
            step.nodes.insert(0, node)
            return step
    return None


def _weigh(node: Node, use: _Use) -> None:
    """Add a node to the `weight` and the `factors` of the step that computes it."""
    passed = [each for each in use.path if isinstance(each, Node)]
    sums = [terms(each) for each in passed if each.op == "reduce"]
    if node.elementwise and max(sums, default=0) <= SHORT:
        use.step.weight += (16 if node.op in _HEAVY else 1) * math.prod(sums)
    if node.op == "reduce" and terms(node) > SHORT:
        matrix = np.eye(len(use.step.nodes[0].shape), dtype=int)
        for view in passed:
            matrix = view.detail.matrix @ matrix
        summed = node.operands[0]
        views = [a for a in summed.operands if a.op == "view" and a.shape == summed.shape]
        moves = [np.delete(a.detail.matrix, node.detail[0], 1) @ matrix for a in views]
        use.step.factors = tuple(tuple(np.flatnonzero(m.any(axis=0)).tolist()) for m in moves)


def _operand_uses(node: Node, use: _Use) -> list[tuple[Node, _Use]]:
    aligned = use._replace(as_base=False)
    moved = aligned._replace(path=(*use.path, node))
    match node.op, node.operands:
        case "view", [source, *starts]:
            repeats = use.repeated or bool(starts) or node.size > source.size
            return [(source, moved._replace(repeated=repeats)), *((a, aligned) for a in starts)]
        case "update", [base, *others]:
            return [(base, use._replace(as_base=True)), *((a, moved) for a in others)]
        case "reduce", _:
            return [(a, moved) for a in node.operands]
        case "result", _:
            return []
    return [(a, aligned) for a in node.operands]


def _comes_in_time(use: _Use, overwriting: Step) -> bool:
    """Whether a value is read before it is overwritten."""
    return use.step.countdown > overwriting.countdown or (use.step is overwriting and not use.path)
