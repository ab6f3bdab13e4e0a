"""From StableHLO to a graph. Whatever is not listed here is refused."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

# jax.extend has these too, but importing it makes JAX forget every program that it has compiled.
from jaxlib.mlir import passmanager
from jaxlib.mlir.dialects import stablehlo

from jaxnn._lanes import indexing
from jaxnn._lanes.arithmetic import OPERATIONS
from jaxnn._lanes.graph import BOOL, INDEX, Graph, Node, Shape, Unsupported, following

ANY_MEMBER = "jaxnn_any_member"
_MOST_OPERATIONS = 20_000
_TYPES = {"i1": "bool", "f32": "float32", "f64": "float64"}
_TYPES |= {f"{u}i{bits}": f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)}
_COMBINING = {"add", "multiply", "maximum", "minimum", "and", "or", "xor"}
_ATTRIBUTES = {
    "bitcast_convert": "",
    "broadcast_in_dim": "broadcast_dimensions",
    "call": "callee",
    "case": "",
    "compare": "comparison_direction compare_type",
    "concatenate": "dimension",
    "constant": "value",
    ANY_MEMBER: "api_version backend_config call_target_name called_computations has_side_effect "
    "mhlo.backend_config operand_layouts output_operand_aliases result_layouts",
    "dot_general": "dot_dimension_numbers precision_config",
    "dynamic_slice": "slice_sizes",
    "dynamic_update_slice": "",
    "gather": "dimension_numbers indices_are_sorted slice_sizes",
    "iota": "iota_dimension",
    "optimization_barrier": "",
    "pad": "edge_padding_low edge_padding_high interior_padding",
    "reduce": "dimensions",
    "reduce_precision": "exponent_bits mantissa_bits",
    "reduce_window": "base_dilations padding window_dilations window_dimensions window_strides",
    "reshape": "",
    "reverse": "dimensions",
    "scatter": "scatter_dimension_numbers indices_are_sorted unique_indices",
    "slice": "start_indices limit_indices strides",
    "transpose": "permutation",
    "while": "",
}


class Reader:
    """Reads a module whose first arguments are `shared` by all members.

    Attributes:
        types: Those of the arguments.
        tables: Constant arrays, which count as further arguments.
    """

    def __init__(self, module: Any, shared: int) -> None:
        stablehlo.register_stablehlo_passes()
        with module.context:  # As XLA does, write functions such as sinh with simpler ones.
            steps = "builtin.module(func.func(chlo-legalize-to-stablehlo))"
            passmanager.PassManager.parse(steps).run(module.operation)
        self.graph, self._count = Graph(), 0
        self.tables: list[np.ndarray] = []
        self._values: dict[Any, Node] = {}
        functions = [each for each in module.body.operations if each.operation.name == "func.func"]
        self._functions = {f.attributes["sym_name"].value: f.regions[0] for f in functions}
        self.types = [_type(value) for value in self._functions["main"].blocks[0].arguments]
        arguments = [self._argument(i, *each, i >= shared) for i, each in enumerate(self.types)]
        self.outputs = self._run(self._functions["main"], arguments)

    def _argument(self, number: int, shape: Shape, dtype: np.dtype, own: bool = False) -> Node:
        if not own:
            return self.graph.node("argument", shape, dtype, detail=number)
        stacked = self.graph.node("argument", (2**62, *shape), dtype, detail=number)
        matrix = following([None, *range(len(shape))], len(shape))
        return self.graph.view(
            stacked, shape, matrix, starts={0: self.graph.node("member", (), INDEX)}
        )

    def _run(self, region: Any, arguments: Sequence[Node]) -> list[Node]:
        block = region.blocks[0]
        self._values.update(zip(block.arguments, arguments, strict=True))
        *operations, last = block.operations
        if (count := self._count + len(operations)) > _MOST_OPERATIONS:
            raise Unsupported(f"the program has over {_MOST_OPERATIONS:,} operations")
        self._count = count
        for op in operations:
            found = self._read(op, [self._values[value] for value in op.operands])
            self._values.update(
                zip(op.results, [found] if isinstance(found, Node) else found, strict=True)
            )
        return [self._values[value] for value in last.operands]

    def _read(self, op: Any, operands: list[Node]) -> Node | Sequence[Node]:
        graph, name = self.graph, _name(op)
        types = [_type(value) for value in op.results]
        shape, dtype = types[0] if types else ((), BOOL)
        given = _attributes(op)
        if types and not any(math.prod(own) for own, _ in types):
            return [graph.node("empty", *each) for each in types]
        same = np.eye(len(shape), dtype=int)
        match name, operands:
            case "call", _:
                return self._run(self._functions[given["callee"].value], operands)
            case "while", _:
                return self._while(op.regions[0], op.regions[1], operands)
            case "case", [index]:
                return self._case(op, index)
            case "optimization_barrier", _:
                return operands
            case "constant", _:
                return self._constant(given["value"], shape, dtype)
            case "iota", _:
                index = graph.node("iota", shape, INDEX, detail=given["iota_dimension"].value)
                return graph.apply("convert", index, dtype=dtype)
            case "broadcast_in_dim", [a]:
                return graph.broadcast(a, shape, list(given["broadcast_dimensions"]))
            case "transpose", [a]:
                return graph.view(a, shape, same[:, list(given["permutation"])])
            case "reshape", [a]:
                return indexing.reshape(graph, a, shape)
            case "slice", [a]:
                return indexing.window(
                    graph, a, shape, [*given["start_indices"]], [*given["strides"]]
                )
            case "reverse", [a]:
                turned = same[list(given["dimensions"])].sum(axis=0)
                return indexing.window(
                    graph, a, shape, turned * np.subtract(shape, 1), 1 - 2 * turned
                )
            case "concatenate", _:
                return indexing.concatenate(graph, operands, shape, given["dimension"].value)
            case "pad", [a, filling]:
                low, between = tuple(given["edge_padding_low"]), tuple(given["interior_padding"])
                return indexing.pad(graph, a, filling, shape, low, between)
            case "dynamic_slice", [a, *at]:
                return graph.view(
                    a, shape, same, starts=indexing.window_starts(graph, a, shape, at)
                )
            case "dynamic_update_slice", [a, new, *at]:
                starts = indexing.window_starts(graph, a, new.shape, at)
                return graph.update(a, new, same, starts=starts) if starts else new
            case "gather", [a, indices] if a.size and 0 not in given["slice_sizes"]:
                numbers = _gather_numbers(given["dimension_numbers"])
                matrix, starts, _ = indexing.indexed(graph, a, indices, shape, numbers)
                return graph.view(a, shape, matrix, starts=starts)
            case "scatter", [a, indices, new] if shape and a.size and (how := _combining(op)):
                numbers = _scatter_numbers(given["scatter_dimension_numbers"])
                matrix, starts, valid = indexing.indexed(graph, a, indices, new.shape, numbers)
                return graph.update(a, new, matrix, 0, starts, valid, how)
            case "dot_general", _:
                d = stablehlo.DotDimensionNumbers(given["dot_dimension_numbers"])
                batch = [d.lhs_batching_dimensions, d.rhs_batching_dimensions]
                summed = [d.lhs_contracting_dimensions, d.rhs_contracting_dimensions]
                pair = [graph.apply("convert", a, dtype=dtype) for a in operands]
                return indexing.dot(graph, pair, shape, batch, summed)
            case "reduce", [a, start] if (how := _combining(op)) in _COMBINING:
                return graph.reduce(a, start, list(given["dimensions"]), how)
            case "reduce", _ if len(given["dimensions"]) == 1:
                return self._fold(op.regions[0], operands, given["dimensions"][0], shape)
            case "reduce_window", [a, start] if found := _accumulation(given, shape):
                return self._accumulate(op.regions[0], a, start, *found)
            case "compare", _:
                if "TOTALORDER" in str(given.get("compare_type")):
                    operands = [
                        graph.apply("rank", a, dtype=f"i{a.dtype.itemsize}") for a in operands
                    ]
                direction = stablehlo.ComparisonDirectionAttr(given["comparison_direction"])
                return graph.apply(direction.value, *operands, dtype=BOOL)
            case "bitcast_convert", [a] if a.shape == shape and BOOL not in (a.dtype, dtype):
                return graph.apply("bitcast", a, dtype=dtype)
            case "reduce_precision", [a] if _keeps_all_bits(given, dtype):
                return a
            case _, [a] if name == ANY_MEMBER:
                return graph.node("any", (), BOOL, a)
            case "power", _ if dtype.kind != "f":
                pass
            case _ if name in OPERATIONS:
                return graph.apply(name, *operands, dtype=dtype)
        raise Unsupported(f"this kind of {name} has no vector form")

    def _constant(self, value: Any, shape: Shape, dtype: np.dtype) -> Node:
        table = np.array(list(value) if dtype == BOOL else value, dtype)
        if value.is_splat:
            return self.graph.broadcast(self.graph.constant(table.flat[0], dtype), shape)
        self.tables.append(table)
        return self._argument(len(self.types) + len(self.tables) - 1, shape, dtype)

    def _while(self, condition: Any, body: Any, initial: list[Node]) -> list[Node]:
        block = body.blocks[0]
        pairs = zip(block.arguments, list(block.operations)[-1].operands, strict=True)
        changing = [i for i, (before, after) in enumerate(pairs) if before != after]

        def whole(values: Sequence[Node]) -> list[Node]:
            changed = dict(zip(changing, values, strict=True))
            return [changed.get(i, node) for i, node in enumerate(initial)]

        def with_verdict(values: list[Node]) -> list[Node]:
            return [*self._run(condition, values), *(values[i] for i in changing)]

        def step(_: Node, *carried: Node) -> list[Node]:
            return with_verdict(self._run(body, whole(carried)))

        return whole(self.graph.loop(with_verdict(initial), step)[1:])

    def _case(self, op: Any, index: Node) -> list[Node]:
        """A branch is a loop that runs once or never. One that computes nothing is the default."""
        graph, branches = self.graph, dict(enumerate(op.regions))
        last = len(branches) - 1
        if index.number is not None:
            return self._run(branches.get(int(index.number), branches[last]), [])
        index = graph.apply("minimum", graph.apply("bitcast", index, dtype=np.uint32), last)
        results = [graph.broadcast(graph.constant(0, t), s) for s, t in map(_type, op.results)]
        if idle := [i for i, each in branches.items() if len(each.blocks[0].operations) == 1]:
            results = self._run(branches.pop(idle[0]), [])

        def once(branch: Any, before: list[Node]) -> Callable[..., list[Node]]:
            def step(_: Node, *carried: Node) -> list[Node]:
                # Reading the loop's own copies lets it work in place.
                outside, copies = self._values, dict(zip(before, carried, strict=True))
                self._values = {key: copies.get(node, node) for key, node in outside.items()}
                after, self._values = self._run(branch, []), outside
                return [graph.constant(False, BOOL), *after]

            return step

        for number, branch in branches.items():
            chosen = graph.apply("EQ", index, number, dtype=BOOL)
            results = graph.loop([chosen, *results], once(branch, results), branch=True)[1:]
        return results

    def _fold(self, region: Any, operands: list[Node], axis: int, shape: Shape) -> list[Node]:
        """A reduction by any function, such as argmax."""
        graph, half = self.graph, len(operands) // 2

        def step(index: Node, *so_far: Node) -> list[Node]:
            parts = [indexing.along(graph, a, axis, index, 1) for a in operands[:half]]
            found = self._run(
                region, [*so_far, *(indexing.reshape(graph, a, shape) for a in parts)]
            )
            return [graph.broadcast(a, shape) for a in found]

        initial = [graph.broadcast(a, shape) for a in operands[half:]]
        return graph.repeat(operands[0].shape[axis], initial, step)

    def _accumulate(self, region: Any, node: Node, start: Node, axis: int, backward: bool) -> Node:
        """A running sum, maximum or the like."""
        graph, same, count = self.graph, np.eye(len(node.shape), dtype=int), node.shape[axis]

        def step(index: Node, so_far: Node, whole: Node) -> list[Node]:
            at = graph.apply("subtract", count - 1, index) if backward else index
            (so_far,) = self._run(region, [so_far, indexing.along(graph, node, axis, at, 1)])
            return [so_far, graph.update(whole, so_far, same, starts={axis: at})]

        first = graph.broadcast(start, (*node.shape[:axis], 1, *node.shape[axis + 1 :]))
        return graph.repeat(count, [first, graph.node("empty", node.shape, node.dtype)], step)[1]


def _name(op: Any) -> str:
    name = str(op.operation.name).removeprefix("stablehlo.").removeprefix("func.")
    return op.attributes["call_target_name"].value if name == "custom_call" else name


def _attributes(op: Any) -> dict[str, Any]:
    if (name := _name(op)) not in _ATTRIBUTES and name not in OPERATIONS:
        raise Unsupported(f"the operation {name} has no vector form")
    given = {key: op.attributes[key] for key in op.attributes}
    if str(given.get("result_accuracy", "")).endswith("<DEFAULT>>"):
        del given["result_accuracy"]
    if unknown := given.keys() - _ATTRIBUTES.get(name, "").split():
        raise Unsupported(f"{name} has the attribute {min(unknown)}")
    return given


def _type(value: Any) -> tuple[Shape, np.dtype]:
    *lengths, element = str(value.type).removeprefix("tensor<").removesuffix(">").split("x")
    if element not in _TYPES or not all(map(str.isdigit, lengths)):
        raise Unsupported(f"the type {value.type} has no vector form")
    return tuple(map(int, lengths)), np.dtype(_TYPES[element])


def _combining(op: Any) -> str | None:
    """The one operation in the region of `op`, where "second" replaces the old value."""
    block = op.regions[0].blocks[0]
    (*steps, last), pair = block.operations, list(block.arguments)
    if not steps:
        return "second" if list(last.operands) == pair[1:] else None
    whole = list(steps[0].operands) == pair and list(last.operands) == list(steps[0].results)
    return _name(steps[0]) if whole and _name(steps[0]) in {*_COMBINING, "subtract"} else None


def _accumulation(given: dict[str, Any], shape: Shape) -> tuple[int, bool] | None:
    """The axis along which each window reaches one end, and whether that is the far end."""
    lengths = np.array(list(given["window_dimensions"]))
    steps = [n for key in given if key.endswith(("dilations", "strides")) for n in given[key]]
    if np.count_nonzero(lengths > 1) > 1 or any(n != 1 for n in steps) or "padding" not in given:
        return None
    axis, padding = int(lengths.argmax()), np.array(given["padding"]).reshape(-1, 2)
    if lengths[axis] == 1:  # Any axis of one element will do.
        axis = int(np.argmin(shape))
    one_sided = sorted(padding[axis]) == [0, shape[axis] - 1] == [0, lengths[axis] - 1]
    alone = not np.delete(padding, axis, 0).any()
    return (axis, bool(padding[axis, 1])) if one_sided and alone else None


def _keeps_all_bits(given: dict[str, Any], dtype: np.dtype) -> bool:
    bits = np.finfo(dtype)
    return given["exponent_bits"].value >= bits.nexp and given["mantissa_bits"].value >= bits.nmant


def _gather_numbers(attribute: Any) -> indexing.Dimensions:
    d = stablehlo.GatherDimensionNumbers(attribute)
    batched = d.operand_batching_dims, d.start_indices_batching_dims
    return indexing.Dimensions(
        d.offset_dims, d.collapsed_slice_dims, *batched, d.start_index_map, d.index_vector_dim
    )


def _scatter_numbers(attribute: Any) -> indexing.Dimensions:
    d = stablehlo.ScatterDimensionNumbers(attribute)
    batched = d.input_batching_dims, d.scatter_indices_batching_dims
    started = d.scattered_dims_to_operand_dims
    return indexing.Dimensions(
        d.update_window_dims, d.inserted_window_dims, *batched, started, d.index_vector_dim
    )
