import dataclasses
import itertools
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import jaxnn
from jaxnn import Graph
from jaxnn import initializers as init

RANDOM = np.random.default_rng(0)
LOOPS = [("x", "h"), ("h", "h"), ("h", "g"), ("g", "h"), ("g", "y"), ("x", "y")]


def random_params(net):
    sizes = {"weight": len(net.edges), "threshold": len(net.units)}
    return {name: RANDOM.uniform(-1, 1, size).astype("f") for name, size in sizes.items()}


def by_hand(net, params, u, functions, propagation=np.dot, order=None):
    """Kriesel's definition, neuron by neuron. `order` lists a topological order."""
    weights = dict(zip(net.edges, np.array(params["weight"], float), strict=True))
    thresholds = dict(zip(net.units, params["threshold"], strict=True))
    a, outputs = dict.fromkeys(net.neurons, 0.0), []
    for x in u:
        a.update(zip(net.inputs, x, strict=True))
        seen = a if order else dict(a)
        for j in order or net.units:
            sources = [i for i in net.neurons if (i, j) in weights]
            total = propagation([seen[i] for i in sources], [weights[i, j] for i in sources])
            a[j] = functions.get(j, lambda n, _, t: np.tanh(n - t))(total, a[j], thresholds[j])
        outputs.append([a[name] for name in net.outputs])
    return np.array(outputs)


def linear(net, previous, threshold):
    return net - threshold


def leaky(net, previous, threshold):
    return 0.75 * previous + 0.25 * (net - threshold)


def layered(sizes, **options):
    layers = [[f"{depth}.{i}" for i in range(size)] for depth, size in enumerate(sizes)]
    edges = [(s, t) for low, high in itertools.pairwise(layers) for t in high for s in low]
    return Graph(layers[0], layers[-1], edges, **options)


def deep_with_a_hub(length=40, **options):
    edges = [(i, i + 1) for i in range(length)] + [(i, length) for i in range(length - 1)]
    wide = [edge for i in range(100, 112) for edge in [(5, i), (i, 7)]]
    order = [*range(1, 7), *range(100, 112), *range(7, length + 1)]
    return Graph([0], [length, 20], edges + wide, **options), order


@pytest.mark.parametrize("output", ["linear", "softmax"])
def test_a_layered_graph_equals_the_mlp(output):
    net = layered([3, 4, 2], activation={("2.0", "2.1"): output})
    params, x = random_params(net), RANDOM.normal(size=(5, 3))
    w, b = params["weight"], -params["threshold"]
    layers = (
        {"weight": w[:12].reshape(4, 3), "bias": b[:4]},
        {"weight": w[12:].reshape(2, 4), "bias": b[4:]},
    )
    assert_allclose(
        net.apply(params, x), jaxnn.mlp([3, 4, 2], output=output).apply(layers, x), atol=1e-6
    )


def test_synchronous_updates_follow_the_definition():
    net = Graph(["x"], ["y"], LOOPS, "synchronous", activation={"g": leaky})
    params, u = random_params(net), RANDOM.normal(size=(9, 1))
    expected = by_hand(net, params, u, {"g": leaky, "y": linear})
    assert_allclose(net.simulate(params, u)[1], expected, atol=1e-6)


def test_a_sparse_synchronous_graph_follows_the_definition():
    edges = [(i, i % 60 + 1) for i in range(61)] + [(3, 3), (9, 2)]
    net = Graph([0], [2, 4], edges, "synchronous", activation="tanh")
    params, u = random_params(net), RANDOM.normal(size=(2, 9, 1))
    assert_allclose(net.simulate(params, u)[1][1], by_hand(net, params, u[1], {}), atol=1e-6)


def test_a_deep_graph_with_a_hub_follows_the_definition_and_its_gradient_too():
    net, order = deep_with_a_hub(activation={(3, 30): leaky})
    params, u = random_params(net), RANDOM.normal(size=(3, 1))
    functions = {3: leaky, 30: leaky, 20: linear, 40: linear}

    def total(params):
        y = net.simulate(params, u)[1]
        return y.sum(), y

    gradient, y = jax.jit(jax.grad(total, has_aux=True))(params)
    assert_allclose(y, by_hand(net, params, u, functions, order=order), atol=1e-5)
    direction = random_params(net)
    moved = [{k: params[k] + h * direction[k].astype(float) for k in params} for h in (1e-6, -1e-6)]
    high, low = (by_hand(net, p, u, functions, order=order).sum() for p in moved)
    assert_allclose(sum(gradient[k] @ direction[k] for k in params), (high - low) / 2e-6, rtol=1e-3)


def test_the_program_does_not_grow_with_depth():
    def lines(length):
        net, _ = deep_with_a_hub(length)
        return str(jax.make_jaxpr(net.apply)(random_params(net), np.ones((2, 1)))).count("\n")

    assert lines(99) < 1.1 * lines(30)


def test_another_propagation_function():
    net = Graph(["x"], ["y"], LOOPS, "synchronous", propagation=lambda a, w: jnp.max(a * w))
    params, u = random_params(net), RANDOM.normal(size=(2, 6, 1))
    expected = by_hand(net, params, u[1], {"y": linear}, lambda a, w: np.multiply(a, w).max())
    assert_allclose(net.simulate(params, u)[1][1], expected, atol=1e-6)


def test_competing_neurons_wait_for_each_other():
    edges = [("x", "a"), ("x", "h"), ("h", "b")]
    net = Graph("x", ["a", "b"], edges, activation={("a", "b"): "softmax", "h": "linear"})
    y = net.apply({"weight": np.array([1.0, 2, 3]), "threshold": np.zeros(3)}, [1.0])
    assert_allclose(y, np.exp([1, 6]) / np.exp([1, 6]).sum(), rtol=1e-6)


def test_kriesels_xor_from_its_weight_matrix():
    names = ["a", "b", "and", "xor"]
    matrix = [[0, 0, 1, 1], [0, 0, 1, 1], [0, 0, 0, -2], [0, 0, 0, 0]]
    options = {"thresholds": {"and": 1.5, "xor": 0.5}, "activation": "hardlim"}
    net, params = Graph.from_matrix(matrix, ["a", "b"], ["xor"], neurons=names, **options)
    x, y = jaxnn.tasks.xor()
    activations = net.activations(params, x)
    assert_array_equal(activations["xor"], y)
    assert_array_equal(activations["and"], [0, 0, 0, 1])
    assert_array_equal(net.to_matrix(params), matrix)
    frame = pd.DataFrame(matrix, names, names)[names[::-1]]
    assert Graph.from_matrix(frame, ["a", "b"], ["xor"], **options)[0] == net


def test_activations_can_be_read_and_set():
    net = Graph(
        [], ["b"], [("a", "b"), ("b", "a")], "synchronous", activation="linear", initial={"a": 1}
    )
    params = {"weight": np.array([2.0, 3.0]), "threshold": np.zeros(2)}
    state, _ = net.simulate(params, steps=1)
    assert net.get_activations(state) == {"a": 0, "b": 2}
    state, _ = net.simulate(params, steps=1, state=net.set_activations(state, {"a": 0.5}))
    assert net.get_activations(state) == {"a": 6, "b": 1}
    with pytest.raises(ValueError, match="'c', which is no hidden or output neuron"):
        net.set_activations(state, {"c": 1})


def test_training_learns_xor_and_creates_no_edge():
    edges = [("a", "h"), ("b", "h"), ("a", "y"), ("b", "y"), ("h", "y")]
    net = Graph(["a", "b"], ["y"], edges)
    best = jaxnn.train_many(net, *jaxnn.tasks.xor(), seeds=8, epochs=1500).best()
    assert best.loss < 1e-3
    assert np.count_nonzero(net.to_matrix(best.params)) == len(edges)


def test_it_is_rebuilt_from_its_fields():
    net = Graph(
        ["x"], ["y"], LOOPS, "synchronous", activation={("g", "h"): "softmax"}, initial={"h": 1}
    )
    for copy in (
        dataclasses.replace(net),
        Graph(**{f.name: getattr(net, f.name) for f in dataclasses.fields(net)}),
    ):
        assert (copy, hash(copy)) == (net, hash(net))
    assert "3 neurons" in repr(Graph("x", "y", [("x", "h"), ("h", "y")]))
    plain = Graph("x", "y", [("x", "y")], activation=linear)
    assert pickle.loads(pickle.dumps(jaxnn.delay(1))) == jaxnn.delay(1) != plain


def test_only_a_delayed_path_closes_a_loop():
    edges = [("x", "y"), ("back", "h"), ("h", "y")]
    assert jaxnn.feedback(Graph(["x", "back"], "y", edges, "synchronous")).in_size == 1
    with pytest.raises(ValueError, match="no delay"):
        jaxnn.feedback(Graph(["x", "back"], "y", edges))


def test_a_layered_graph_is_drawn_like_the_mlp():
    params = layered([40, 30, 2]).init(0)
    first, limit = np.asarray(params["weight"][:1200]), np.sqrt(6 / 70)
    assert 0.98 * limit < abs(first).max() <= limit
    assert not params["threshold"].any()


def test_lsuv_reaches_every_level():
    net = layered([3, 4, 4, 2], activation="linear")
    x = RANDOM.normal(0, 30, (50, 3))
    a = net.activations(net.init(0, init.lsuv(), inputs=x), x)
    for level in "123":
        assert_allclose(np.std([a[name] for name in a if name[0] == level]), 1, rtol=1e-4)


@pytest.mark.parametrize(("size", "tolerance"), [(8, 1e-4), (600, 2e-2)])
def test_spectral_radius(size, tolerance):
    ring = [(i, i % size + 1) for i in range(size + 1)]
    chords = [(i, (7 * i + 2) % size + 1) for i in range(1, size + 1)]
    net = Graph([0], [1], sorted({*ring, *chords}), "synchronous")
    matrix = net.to_matrix(net.init(0, init.spectral_radius(0.7)))
    assert_allclose(abs(np.linalg.eigvals(matrix)).max(), 0.7, rtol=tolerance)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"edges": [("x", "y"), ("x", "z")]}, r"\('x', 'z'\) names the unknown neuron 'z'"),
        ({"edges": [("x", "h"), ("h", "y")], "neurons": ["g"]}, "unknown neuron 'h'"),
        ({"edges": [("x", "y"), ("x", "y")]}, r"\('x', 'y'\) more than once"),
        ({"edges": LOOPS}, "cycle 'h' -> 'h'.*synchronous"),
        ({"edges": [e for e in LOOPS if e != ("h", "h")]}, "cycle '.' -> '.' -> '.'"),
        ({"edges": [("x", "y"), ("y", "x")]}, "enters the input 'x'"),
        ({"edges": ["xy"]}, "must be a pair"),
        ({"edges": []}, "edges is empty"),
        ({"outputs": ["y", "z"]}, "No edge enters the output 'z'"),
        ({"order": "random"}, "topological, synchronous"),
        ({"activation": {"x": "tanh"}}, "activation names 'x'"),
        ({"activation": {"y": "tanh", ("y",): "relu"}}, "'y' two functions"),
        ({"initial": {"q": 1}}, "initial names 'q'"),
        (
            {
                "edges": [("x", 0), *((i, i + 1) for i in range(600)), (600, "y")],
                "propagation": max,
            },
            "limit is 500",
        ),
    ],
)
def test_bad_graphs_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Graph(**{"inputs": ["x"], "outputs": ["y"], "edges": [("x", "y")], **arguments})


def test_a_hard_limit_is_refused_by_gradient_trainers():
    net = Graph("x", "y", [("x", "y")], activation="hardlim")
    with pytest.raises(ValueError, match="hard limit"):
        jaxnn.train(net, random_params(net), [0, 1], [0, 1])


def test_levenberg_marquardt_recovers_a_graphs_outputs():
    net, x = layered([2, 2, 1]), RANDOM.normal(size=(20, 2))
    truth = random_params(net)
    start = jax.tree.map(lambda leaf: leaf + np.float32(0.2), truth)
    run = jaxnn.train(net, start, x, net.apply(truth, x), trainer=jaxnn.LevenbergMarquardt())
    assert run.loss < 1e-6
