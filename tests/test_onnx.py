import importlib
import json
import pkgutil

import jax
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from onnx.reference import ReferenceEvaluator

import jaxnn
from jaxnn import Model, transfer
from jaxnn._data.columns import Columns
from jaxnn._data.scaling import standardizer
from jaxnn.models.dynamic import DynamicModel
from jaxnn.networks._composite import Composite
from jaxnn.networks._simulator import Simulator, steered
from jaxnn.networks.dynamics import PresetDelay
from jaxnn.networks.ensemble import Ensemble
from jaxnn.networks.network import Block, parameter_shapes
from jaxnn.networks.wiring import Rescale
from jaxnn.onnx import _blocks

RANDOM = np.random.default_rng(0)


def model_of(net, dtype=np.float64, **fields):
    random = np.random.default_rng(1)
    shapes = parameter_shapes(net)
    params = jax.tree.map(lambda leaf: random.normal(0, 0.6, leaf.shape).astype(dtype), shapes)
    return Model(net, params, **fields)


@pytest.fixture
def exported(tmp_path):
    def session(model, **options):
        jaxnn.onnx.export(model, tmp_path / "model.onnx", **options)
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads, settings.log_severity_level = 1, 4
        return onnxruntime.InferenceSession(tmp_path / "model.onnx", settings)

    return session


def run_ticks(session, u, state=None):
    """The outputs for records u, (batch, T, in)."""
    state = np.zeros((len(u), session.get_inputs()[-1].shape[1])) if state is None else state
    outputs = []
    for x in np.moveaxis(u, 1, 0):
        y, state = session.run(["y", "next_state"], {"state": state} | ({"x": x} if x.size else {}))
        outputs.append(y)
    return np.stack(outputs, axis=1)


RING = [(0, 1), *((i, i % 60 + 1) for i in range(1, 61))]
SHORTCUTS = [("a", "h"), ("b", "h"), ("b", "g"), ("h", "y"), ("g", "z"), ("a", "z"), ("h", "w")]
GROUPS = {("y", "z"): "softmax", "g": "relu"}
STATIC = {
    "mlp": jaxnn.mlp([3, 5, 4, 2], ["tanh", "relu"], bias=False),
    "wiring": jaxnn.series(
        jaxnn.parallel(jaxnn.Select(3, [2, 0, 2]), jaxnn.Gain([[1, 2, 3]]), jaxnn.delay(3, 0)),
        jaxnn.parallel(jaxnn.Dense(7, 7), jaxnn.Activation(7, "logsig"), merge="sum"),
    ),
    "rbf": jaxnn.rbf([2, 5, 1]),
    "wide rbf": jaxnn.series(Rescale(np.zeros(20), 0.1), jaxnn.rbf([20, 4, 2])),
    "members": Ensemble(jaxnn.mlp([3, 4, 2], output="softmax"), 3),
    "members apart": Ensemble(jaxnn.mlp([3, 2]), 2, average=False),
    "graph": jaxnn.Graph(["a", "b"], ["z", "y", "w"], SHORTCUTS, activation=GROUPS),
}
DYNAMIC = {
    "narx": jaxnn.narx([2, 4, 2], (0, 3), (2, 1), bypass=True),
    "elman": jaxnn.elman([2, 3, 1]),
    "recurrent layer": jaxnn.recurrent_layer(2),
    "integrators": jaxnn.series(
        jaxnn.Dense(2, 2),
        jaxnn.integrator(2, 0.1, leak=0.3, initial=[1, -2]),
        jaxnn.integrator(2, 0.1, method="trapezoid", leak=0.7, initial=3),
        jaxnn.tapped_delay(2, [2], initial=[[1, 2], [3, 4]]),
    ),
    "members": Ensemble(jaxnn.narx([1, 3, 1]), 2),
    "sparse graph": jaxnn.Graph([0], [2, 60], RING, "synchronous", initial={1: 0.5}),
}


@pytest.mark.parametrize("kind", STATIC)
def test_static_networks_match_predict(kind, exported):
    model = model_of(STATIC[kind])
    session, x = exported(model), RANDOM.normal(size=(7, model.net.in_size))
    wanted = model.predict(x)
    for rows in (7, 1):
        np.testing.assert_allclose(session.run(None, {"x": x[:rows]})[0], wanted[:rows], atol=1e-12)


@pytest.mark.parametrize("kind", DYNAMIC)
def test_dynamic_networks_match_predict_tick_by_tick(kind, exported):
    net = DYNAMIC[kind]
    scaling = Rescale(np.full(net.in_size, 1e6), 0.5), Rescale(np.zeros(net.out_size), 3, -40)
    model = model_of(net, input_scaling=scaling[0], output_scaling=scaling[1])
    u = 1e6 + RANDOM.normal(size=(2, 9, net.in_size))
    wanted = [model.predict(record) for record in u]
    np.testing.assert_allclose(run_ticks(exported(model), u), wanted, atol=1e-11, rtol=0)


def test_a_simulator_runs_on_from_a_state_or_from_measurements(exported):
    members = model_of(Simulator.of(Ensemble(steered(jaxnn.narx([1, 3, 1])), 4, False), 1))
    scaling = {"input_scaling": Rescale([1e6], 0.5), "output_scaling": Rescale([0], 3, -40)}
    model = DynamicModel(members.net, members.params, past_length=2, flat=True, **scaling)
    u, y = 1e6 + RANDOM.normal(size=(9, 1)), -40 + RANDOM.normal(size=(9, 1))
    past = u[:3], y[:3]
    wanted = model.free_run(u[3:], past=past)
    state = jaxnn.onnx.flat_state(model, model.start(past).state)
    np.testing.assert_allclose(
        run_ticks(exported(model), u[None, 3:], state)[0], wanted, atol=1e-11
    )
    rows = np.c_[u, y, np.arange(9) < 3]
    outputs = run_ticks(exported(model, measured=True), rows[None])[0]
    np.testing.assert_allclose(outputs[3:], wanted, atol=1e-11)
    with pytest.raises(ValueError, match="for a DynamicModel"):
        exported(members, measured=True)


@pytest.mark.parametrize("gains", [[0.5, 0.1, 0.9, 3, -3], [0.5, 0.1, 2, 3], [0.5, 1e200, 0.2]])
def test_every_path_leaves_out_the_same_members_whatever_comes_later(gains, exported, float64):
    """Each member is y(t) = u(t) + gain·y(t - 1)."""
    member = steered(jaxnn.narx([1, 1], [0], [1]))
    layer = {"weight": [[[1, gain]] for gain in gains], "bias": np.zeros((len(gains), 1))}
    net = Simulator.of(Ensemble(member, len(gains), False), 2)
    model, u = DynamicModel(net, ((layer,),), flat=True), np.r_[np.ones(12), 1e9][:, None]
    y, wanted = np.zeros(len(gains)), []
    for (value,) in u:
        with np.errstate(over="ignore"):
            y = value + gains * y
        sound = y[np.abs(y) <= 100 * max(2, value)]
        wanted.append(np.median(sound) if 2 * len(sound) > len(y) else np.nan)
    for found in (model(u), jax.jit(lambda m: m(u))(model), run_ticks(exported(model), u[None])[0]):
        np.testing.assert_allclose(found, wanted, rtol=1e-12)
    plant = model.start()
    for run in (model.free_run, lambda u: [plant.step(row) for row in u]):
        if np.isnan(wanted).any():
            with pytest.raises(jaxnn.DivergenceError, match=f"step {np.isnan(wanted).argmax()}"):
                run(u)
        else:
            np.testing.assert_allclose(run(u), wanted, rtol=1e-12)


def test_a_run_continues_from_a_simulated_state_and_needs_no_input(exported):
    model = model_of(jaxnn.narx([0, 3, 1]), np.float32)
    state, _ = model.net.simulate(model.params, np.zeros((2, 4, 0)))
    _, wanted = model.net.simulate(model.params, np.zeros((2, 4, 0)), state=state)
    y = run_ticks(exported(model), np.zeros((2, 4, 0)), jaxnn.onnx.flat_state(model, state))
    np.testing.assert_allclose(y, wanted, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_transfer_function_matches_also_at_ties_and_kinks(dtype, exported):
    functions = [*dict.fromkeys(transfer.BY_NAME.values()), transfer.gaussian(0.3)]
    layers = [jaxnn.Dense(3, 3, f, bias=False) for f in functions]
    model = Model(
        jaxnn.parallel(*layers), tuple({"weight": np.eye(3, dtype=dtype)} for _ in layers)
    )
    x = np.array([[0, 0, 0], [-1, 1, 1], [-800, 800, 0.5], [0.3, -2, 1.7], [-12, 9, 1e-9]])
    y = exported(model, dtype=dtype).run(None, {"x": x.astype(dtype)})[0]
    assert y.dtype == dtype
    np.testing.assert_allclose(y, model.predict(x), rtol=0, atol=50 * np.finfo(dtype).eps)


def test_no_transfer_function_enlarges_its_input_as_the_shared_check_assumes():
    n = np.float32([-1e9, -3, -0.5, 0, 0.5, 3, 1e9])
    assert all((abs(f(n)) <= np.maximum(1, abs(n))).all() for f in transfer.BY_NAME.values())


def test_every_primitive_has_a_case():
    for module in pkgutil.iter_modules(jaxnn.networks.__path__):
        for each in vars(importlib.import_module(f"jaxnn.networks.{module.name}")).values():
            if isinstance(each, type) and issubclass(each, Block):
                assert each in (Block, Composite, *_blocks._CASES)


def test_large_offsets_survive_in_front_of_a_float32_network(exported):
    x = np.c_[1.7e9 + RANDOM.uniform(0, 60, 20), RANDOM.normal(0, 1e-6, 20)]
    scaling = {"input_scaling": standardizer(x), "output_scaling": Rescale([0], 2, 5e8)}
    model = model_of(jaxnn.mlp([2, 4, 1]), np.float32, flat=True, **scaling)
    y = exported(model).run(None, {"x": x})[0]
    assert y.shape == (20,)
    assert np.ptp(y) > 0.5
    np.testing.assert_allclose(y, model.predict(x), rtol=0, atol=1e-5)
    with pytest.raises(ValueError, match=r"Input 0 varies too little around 1.7e\+09"):
        exported(model, dtype="float32")
    with pytest.raises(ValueError, match="Output 0 varies too little"):
        exported(model.replace(input_scaling=None), dtype="float32")


def test_combined_neurons_give_the_tutorials_value(exported):
    parts = [jaxnn.neuron([-4, -1], bias=12), jaxnn.neuron([-0.2, -1], bias=3)]
    session = exported(jaxnn.combine(parts, weights=[1.5, 1], bias=0.5), dtype="float32")
    assert session.run(None, {"x": np.float32([[2, 2]])})[0] == pytest.approx([0.921785], abs=1e-6)


def test_categories_are_inputs_by_name_and_unknown_ones_give_nan(exported):
    table = pd.DataFrame({"mass": [1.0, 2, 3, 4], "île": list("abba"), "y": [4, 8, 8, 6]})
    table["y"] = table["y"].astype("category")
    columns = Columns.of("x", table)
    model = model_of(jaxnn.mlp([6, 2]), columns=columns, output_names=("p", "q"))
    session = exported(model)
    feed = {"mass": [1.0, 2, 3, 4], "île": np.array(list("abba"), object), "y_": [4.0, 8, 8, 6]}
    np.testing.assert_allclose(session.run(None, feed)[0], model.predict(table), atol=1e-12)
    names = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    assert names["jaxnn.columns"] == ["mass", "île", "y"]
    assert names["jaxnn.categories"] == [None, ["a", "b"], [4, 6, 8]]
    assert (names["jaxnn.outputs"], names["jaxnn.format"]) == (["p", "q"], 3)
    unknown = {"île": np.array(list("abca"), object), "y_": [5.0, 8, 8, 6]}
    wanted = np.where([[True], [False], [True], [False]], np.nan, model.predict(table))
    np.testing.assert_allclose(session.run(None, feed | unknown)[0], wanted, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_large_codes_stay_apart(dtype, exported):
    first = 2 ** (np.finfo(dtype).nmant + 1)
    codes = (first, first + 1)
    model = jaxnn.Classifier(
        jaxnn.Gain(np.eye(2)), (), columns=Columns((codes,), ("lot",)), output_names=codes
    )
    label, _ = exported(model, dtype=dtype).run(None, {"lot": first + np.arange(3)})
    assert label.tolist() == [*codes, -1]
    floats = model.replace(output_names=(float(first), first + 2.0))
    label, _ = exported(floats, dtype=dtype).run(None, {"lot": np.array(codes)})
    assert label.tolist() == [first, first + 2]


@pytest.mark.parametrize("values", [(0.1, 0.1 + 1e-12), (1, "1")])
def test_categories_and_classes_that_would_merge_are_refused(values, exported):
    model = jaxnn.Classifier(jaxnn.Gain(np.eye(2)), (), output_names=values)
    with pytest.raises(ValueError, match="Some classes are the same as"):
        exported(model, dtype="float32")
    with pytest.raises(ValueError, match="Some categories of column lot are the same as"):
        exported(model.replace(columns=Columns((values,), ("lot",))), dtype="float32")


BAD_ROWS = np.array([[np.nan, 0], [0, np.inf], [-np.inf, 0], [1e300, 0], [0.5, 1]])
SWALLOWING = [
    *(jaxnn.mlp([2, 3, 2], f) for f in dict.fromkeys(transfer.BY_NAME.values())),
    jaxnn.Graph([0, 1], [2], [(0, 2)], activation="hardlim"),
    jaxnn.series(jaxnn.Dense(2, 2), jaxnn.rbf([2, 3, 1])),
    jaxnn.series(jaxnn.Dense(2, 20), jaxnn.rbf([20, 3, 1])),
    Ensemble(jaxnn.mlp([2, 3, 3, 2], ["relu", "hardlim"]), 3),
]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("net", SWALLOWING)
def test_nan_infinity_and_overflow_give_nan_in_their_row_alone(net, exported, tmp_path):
    model = model_of(net, np.float32)
    for runtime in (exported(model), ReferenceEvaluator(str(tmp_path / "model.onnx"))):
        (y,) = runtime.run(None, {"x": BAD_ROWS})
        assert np.isnan(y[:4]).all()
        np.testing.assert_allclose(y[4], model.predict(BAD_ROWS[4]), atol=1e-6)


def test_members_share_one_check_unless_their_weights_could_overflow(exported, tmp_path):
    def checks(model):
        y = exported(model).run(None, {"x": np.array([[1e15, 1e15], [0, 0]])})[0]
        nodes = onnx.load(tmp_path / "model.onnx").graph.node
        return sum(node.op_type == "Where" for node in nodes), np.isnan(y[:, 0]).tolist()

    model = model_of(Ensemble(jaxnn.mlp([2, 3, 1], "hardlim"), 20), np.float32)
    assert checks(model) == (3, [False, False])
    huge = model.replace(params=jax.tree.map(lambda leaf: 1e30 * leaf, model.params))
    assert checks(huge) == (22, [True, False])


@pytest.mark.parametrize(
    ("classes", "none"),
    [(("a", "b"), ""), (("", "b"), "?"), ((-1, 1), -2), ((False, True), -1), ((0.0, 1.0), None)],
)
def test_a_row_without_an_answer_gets_no_class(classes, none, exported):
    plain = model_of(jaxnn.mlp([2, 3, 2], "hardlim"), np.float32)
    model = jaxnn.Classifier(plain.net, plain.params, output_names=classes)
    session = exported(model)
    label, probabilities = session.run(None, {"x": BAD_ROWS})
    wanted = [np.nan if none is None else none] * 4 + model.predict(BAD_ROWS[4:]).tolist()
    np.testing.assert_equal(label.tolist(), wanted)
    assert np.isnan(probabilities[:4]).all()
    stated = session.get_modelmeta().custom_metadata_map.get("jaxnn.no_class", "null")
    assert json.loads(stated) == none


@pytest.mark.parametrize(
    ("net", "lost"),
    [
        (jaxnn.series(jaxnn.tapped_delay(2, [1, 2]), jaxnn.mlp([4, 3, 1], "hardlim")), [2, 3, 4]),
        (jaxnn.feedback(jaxnn.series(jaxnn.Dense(3, 1, "hardlim"), jaxnn.delay(1))), range(2, 7)),
        (PresetDelay(1), [2, 3]),
    ],
)
def test_a_bad_tick_gives_nan_for_as_long_as_the_state_remembers_it(net, lost, exported):
    model, u = model_of(net), np.tile(RANDOM.normal(size=(7, 2)), (2, 1, 1))
    wanted = np.stack([model.predict(u[0])] * 2)
    u[0, 2, 0], wanted[0, lost] = np.inf, np.nan
    np.testing.assert_allclose(run_ticks(exported(model), u), wanted, atol=1e-12)


@pytest.mark.parametrize("classes", [("cat", "dog", "émeu"), (3, 1, 7), (False, True), (0.0, 2.0)])
def test_a_classifier_gives_labels_and_probabilities(classes, exported):
    members = model_of(Ensemble(jaxnn.mlp([2, len(classes)]), 2), np.float32)
    calibration = Rescale(np.zeros(len(classes)), 0.7)
    model = jaxnn.Classifier(
        members.net, members.params, output_names=classes, output_scaling=calibration
    )
    x = RANDOM.normal(0, 9, (30, 2))
    label, probabilities = exported(model).run(["label", "probabilities"], {"x": x})
    wanted = model.predict(x)
    wanted = wanted.astype(int) if wanted.dtype == bool else wanted
    assert [repr(each) for each in label.tolist()] == [repr(each) for each in wanted.tolist()]
    np.testing.assert_allclose(probabilities, model.predict_proba(x), atol=1e-5)


def test_a_sparse_graphs_file_follows_its_edges(tmp_path):
    edges = [(0, 1), *((i, i % 3000 + 1) for i in range(1, 3001))]
    net = jaxnn.Graph([0], [3000], edges, "synchronous")
    jaxnn.onnx.export(model_of(net), tmp_path / "ring.onnx")
    assert (tmp_path / "ring.onnx").stat().st_size < 100 * len(edges)


class Doubling(jaxnn.Activation):
    def step(self, params, state, n):
        return state, 2 * n


def tansig(n):
    return n


def leaky(net, previous, threshold):
    return previous / 2 + net


@pytest.mark.parametrize(
    ("net", "message"),
    [
        (jaxnn.mlp([1, 2, 1], tansig), "tansig is your own function"),
        (jaxnn.series(Doubling(1, "linear")), "Doubling is your own network"),
        (jaxnn.Graph([0], [1], [(0, 1)], activation=leaky), "leaky is your own function"),
        (jaxnn.Graph([0], [1], [(0, 1)], propagation=max), "max is your own propagation"),
    ],
)
def test_the_callers_own_parts_are_refused_by_name(net, message, tmp_path):
    (path := tmp_path / "model.onnx").write_text("the last good model")
    with pytest.raises(ValueError, match=message):
        jaxnn.onnx.export(model_of(net), path)
    assert path.read_text() == "the last good model"


def test_bad_arguments_are_named(tmp_path):
    with pytest.raises(TypeError, match=r"jaxnn.Model\(net, params\)"):
        jaxnn.onnx.export(STATIC["mlp"], tmp_path / "model.onnx")
    with pytest.raises(ValueError, match="Unknown dtype 'float16'"):
        jaxnn.onnx.export(jaxnn.neuron([1]), tmp_path / "model.onnx", dtype=np.float16)
