"""The tests write their own .mat files, and simulate them as MATLAB does in plain NumPy."""

import re
from pathlib import Path

import jax
import numpy as np
import onnxruntime
import optax
import pytest
import scipy.io
import scipy.sparse
from scipy.io.matlab import MatlabObject

import jaxnn
from jaxnn import matlab

EMPTY = np.zeros((0, 0))
TRANSFERS = {
    "tansig": lambda n: 2 / (1 + np.exp(-2 * n)) - 1,
    "logsig": lambda n: 1 / (1 + np.exp(-n)),
    "purelin": lambda n: n,
    "poslin": lambda n: np.maximum(n, 0),
    "satlins": lambda n: np.clip(n, -1, 1),
    "radbas": lambda n: np.exp(-n * n),
    "softmax": lambda n: np.exp(n) / np.exp(n).sum(),
}


def column(values):
    return np.asarray(values).reshape(-1, 1)


def minmax(low, high):
    gain = 2 / (column(high).astype(float) - column(low))
    return "mapminmax", {"xoffset": column(low), "gain": gain, "ymin": -1, "xrows": len(low)}


def std(mean, deviation):
    return "mapstd", {"xmean": column(mean), "xstd": column(deviation), "ymean": 0.5, "ystd": 2}


def constant_rows(size, values):
    keep = [row for row in range(1, size + 1) if row not in values]
    settings = {"keep": np.uint8([keep]), "remove": [list(values)], "xrows": size}
    return "removeconstantrows", settings | {"constants": column(list(values.values()))}


def process(steps, x):
    for name, s in steps:
        if name == "mapminmax":
            x = (x - s["xoffset"][:, 0]) * s["gain"][:, 0] + s["ymin"]
        elif name == "mapstd":
            x = (x - s["xmean"][:, 0]) * s["ystd"] / s["xstd"][:, 0] + s["ymean"]
        else:
            x = x[s["keep"][0] - 1]
    return x


def unprocess(steps, y):
    for name, s in reversed(steps):
        if name == "mapminmax":
            y = (y - s["ymin"]) / s["gain"][:, 0] + s["xoffset"][:, 0]
        elif name == "mapstd":
            y = (y - s["ymean"]) * s["xstd"][:, 0] / s["ystd"] + s["xmean"][:, 0]
        else:
            full = np.zeros(s["xrows"])
            full[s["keep"][0] - 1], full[np.array(s["remove"][0]) - 1] = y, s["constants"][:, 0]
            y = full
    return y


def cell(shape, entries):
    cells = np.empty(shape, object)
    for index in np.ndindex(shape):
        cells[index] = entries.get(index, EMPTY)
    return cells


def listed(entries):
    return cell((1, len(entries)), {(0, i): entry for i, entry in enumerate(entries)})


class Net:
    """inputs: (size, steps); layers: (size, transfer); iw, lw: delays by (to, from)."""

    def __init__(self, inputs, layers, iw, lw, outputs, unbiased=()):
        random = np.random.default_rng(0)
        self.inputs, self.layers, self.outputs, self.iw, self.lw = inputs, layers, outputs, iw, lw
        widths = [len(process(steps, np.zeros(size))) for size, steps in inputs]
        self.IW, self.LW = (
            {
                (to, source): random.normal(0, 0.4, (layers[to][0], sizes[source] * len(delays)))
                for (to, source), delays in links.items()
            }
            for links, sizes in [(iw, widths), (lw, [size for size, _ in layers])]
        )
        self.b = {
            (i, 0): random.normal(0, 0.4, (size, 1))
            for i, (size, _) in enumerate(layers)
            if i not in unbiased
        }

    def simulate(self, x, start=0, known=None):
        """Layers are zero before tick `start`, unless they are `known` by (layer, tick)."""
        ends = np.cumsum([0] + [size for size, _ in self.inputs])
        a, y = dict(known or {}), []

        def p(source, t):
            row = x[t] if t >= 0 else np.zeros(x.shape[1])
            return process(self.inputs[source][1], row[ends[source] : ends[source + 1]])

        def layer(i, t):
            if t < start and (i, t) not in a:
                return np.zeros(self.layers[i][0])
            if (i, t) not in a:
                n = self.b[i, 0][:, 0] if (i, 0) in self.b else 0
                for links, weights, signal in [(self.iw, self.IW, p), (self.lw, self.LW, layer)]:
                    for (to, source), delays in links.items():
                        if to == i:
                            taps = np.concatenate([signal(source, t - d) for d in delays])
                            n = n + weights[to, source] @ taps
                a[i, t] = TRANSFERS[self.layers[i][1]](n)
            return a[i, t]

        for t in range(start, len(x)):
            y.append(np.concatenate([unprocess(s, layer(i, t)) for i, s in self.outputs.items()]))
        return np.array(y)

    def fields(self):
        count, sources = len(self.layers), len(self.inputs)

        def processing(steps):
            names, settings = ([step[i] for step in steps] for i in (0, 1))
            return {"processFcns": listed(names), "processSettings": listed(settings)}

        def mask(shape, places):
            return np.uint8([index in places for index in np.ndindex(shape)]).reshape(shape)

        def weights(shape, links):
            return cell(
                shape, {k: {"delays": [d], "weightFcn": "dotprod"} for k, d in links.items()}
            )

        outputs = {(0, i): processing(steps) for i, steps in self.outputs.items()}
        return {
            "inputs": listed([processing(s) | {"size": size} for size, s in self.inputs]).T,
            "layers": listed(
                [{"transferFcn": f, "netInputFcn": "netsum"} for _, f in self.layers]
            ).T,
            "outputs": cell((1, count), outputs),
            "inputConnect": mask((count, sources), self.iw),
            "layerConnect": mask((count, count), self.lw),
            "biasConnect": mask((count, 1), self.b),
            "outputConnect": mask((1, count), outputs),
            "inputWeights": weights((count, sources), self.iw),
            "layerWeights": weights((count, count), self.lw),
            "IW": cell((count, sources), self.IW),
            "LW": cell((count, count), self.LW),
            "b": cell((count, 1), self.b),
        }


def as_object(fields):
    record = np.empty((1, 1), [(name, object) for name in fields])
    record[0, 0] = tuple(fields.values())
    return MatlabObject(record, "network")


@pytest.fixture
def load(tmp_path):
    def write_and_load(fields, name=None, **variables):
        scipy.io.savemat(tmp_path / "net.mat", variables or {"net": as_object(fields)})
        return matlab.load(tmp_path / "net.mat", name)

    return write_and_load


TANSIG, LINEAR = (4, "tansig"), (1, "purelin")
U, Y = (2, [minmax(np.uint8([3, 200]), np.uint8([9, 250]))]), [minmax([-4.0], [8.0])]
NETS = {
    "fitnet": Net(
        [U], [TANSIG, (3, "logsig"), LINEAR], {(0, 0): [0]}, {(1, 0): [0], (2, 1): [0]}, {2: Y}
    ),
    "patternnet": Net(
        [U], [(4, "poslin"), (3, "softmax")], {(0, 0): [0]}, {(1, 0): [0]}, {1: []}, [0]
    ),
    "cascade": Net(
        [U],
        [TANSIG, (3, "radbas"), LINEAR],
        {(0, 0): [0], (1, 0): [0], (2, 0): [0]},
        {(1, 0): [0], (2, 0): [0], (2, 1): [0]},
        {2: Y},
    ),
    "processing": Net(
        [(3, [constant_rows(3, {2: 7.0}), std([5, 220], [2, 30]), minmax([-1, -2], [3, 4])])],
        [TANSIG, (2, "purelin")],
        {(0, 0): [0]},
        {(1, 0): [0]},
        {1: [std([1, 2, 3], [4, 5, 6]), constant_rows(3, {1: 0.25}), minmax([0, 5], [9, 7])]},
    ),
    "timedelay": Net([U], [TANSIG, LINEAR], {(0, 0): [0, 1, 3]}, {(1, 0): [0]}, {1: Y}),
    "distdelay": Net([U], [TANSIG, LINEAR], {(0, 0): [1, 2]}, {(1, 0): [0, 2]}, {1: Y}),
    "narx": Net(
        [U, (1, Y)], [TANSIG, LINEAR], {(0, 0): [0, 2], (0, 1): [1, 2]}, {(1, 0): [0]}, {1: Y}
    ),
    "closed narx": Net(
        [U], [TANSIG, LINEAR], {(0, 0): [1, 2]}, {(0, 1): [1, 3], (1, 0): [0]}, {1: Y}
    ),
    "layrecnet": Net([U], [TANSIG, LINEAR], {(0, 0): [0]}, {(0, 0): [1, 2], (1, 0): [0]}, {1: Y}),
    "out of order, two outputs": Net(
        [U, (1, [])],
        [LINEAR, (3, "satlins"), TANSIG],
        {(2, 0): [0], (1, 1): [0]},
        {(0, 1): [0], (1, 2): [0], (2, 0): [2], (0, 0): [1]},
        {0: Y, 1: []},
    ),
}


def inputs(size, rows=12):
    return np.random.default_rng(1).uniform([3, 200, -4], [9, 250, 8], (rows, 3))[:, :size]


@pytest.mark.parametrize("kind", NETS)
def test_each_kind_matches_matlabs_equations_and_is_saved_whole(kind, load, tmp_path):
    model = load(NETS[kind].fields())
    x = inputs(model.net.in_size)
    np.testing.assert_allclose(model.predict(x), NETS[kind].simulate(x), rtol=0, atol=1e-10)
    weights = [*NETS[kind].IW.values(), *NETS[kind].LW.values(), *NETS[kind].b.values()]
    assert model.net.parameter_count == sum(weight.size for weight in weights)
    assert not jax.config.jax_enable_x64
    jaxnn.save(model, tmp_path / "model.npz")
    np.testing.assert_array_equal(jaxnn.load(tmp_path / "model.npz").predict(x), model.predict(x))


def test_a_fitting_network_is_an_ordinary_mlp_that_trains_further(load):
    model, x = load(NETS["fitnet"].fields()), inputs(2)
    assert model.net == jaxnn.mlp([2, 4, 3, 1], ["tansig", "logsig"])
    t = x[:, :1] - 2
    scaled = model.network_inputs(x), model.output_scaling.inverse().on_host(t)
    better = model.replace(params=jaxnn.train(model.net, model.params, *scaled, epochs=200).params)
    assert np.mean((better.predict(x) - t) ** 2) < np.mean((model.predict(x) - t) ** 2) / 10


@pytest.mark.parametrize("kind", ["cascade", "processing", "narx", "out of order, two outputs"])
def test_an_imported_network_exports(kind, load, tmp_path):
    model = load(NETS[kind].fields())
    jaxnn.onnx.export(model, tmp_path / "net.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "net.onnx")
    x = inputs(model.net.in_size)[:1]
    state = {each.name: np.zeros((1, each.shape[1])) for each in session.get_inputs()}
    y = session.run(["y"], state | {"x": x})[0]
    np.testing.assert_allclose(y, NETS[kind].simulate(x), rtol=0, atol=1e-10)


def own_outputs_fed_back(net, x, start):
    x = x.copy()
    for t in range(start, len(x)):
        x[t, -1] = net.simulate(x[: t + 1])[-1, 0]
    return x[start:, -1:]


def test_closing_the_loop_feeds_back_its_own_output(load, tmp_path):
    model, x = load(NETS["narx"].fields()), inputs(3)
    past, wanted = (x[:4, :2], x[:4, 2]), own_outputs_fed_back(NETS["narx"], x, 4)
    jaxnn.save(matlab.close_loop(model, past), tmp_path / "closed.npz")
    closed = jaxnn.load(tmp_path / "closed.npz")
    np.testing.assert_allclose(closed.predict(x[4:, :2]), wanted, atol=1e-10)
    np.testing.assert_allclose(matlab.free_run(model, x[4:, :2], past=past), wanted, atol=1e-10)
    from_zeros = own_outputs_fed_back(NETS["narx"], x[:8], 0)
    np.testing.assert_allclose(matlab.close_loop(model).predict(x[:8, :2]), from_zeros, atol=1e-10)
    assert jax.tree.structure(closed.params) == jax.tree.structure(model.params)


def test_only_narx_networks_are_dynamic_models(load):
    kinds = [kind for kind in NETS if type(load(NETS[kind].fields())) is jaxnn.DynamicModel]
    assert kinds == ["narx", "closed narx"]
    fields = NETS["narx"].fields()
    fields["outputs"][0, 1]["feedbackMode"] = "none"
    assert type(load(fields)) is jaxnn.Model


def test_an_imported_narx_runs_predicts_steps_and_trains(load, float64):
    model, x = load(NETS["narx"].fields()), inputs(3)
    past, u, y = (x[:4, :2], x[:4, 2]), x[4:, :2], x[4:, 2]
    free, plant = own_outputs_fed_back(NETS["narx"], x, 4), model.start(past)
    np.testing.assert_allclose(model.free_run(u, past=past), free, atol=1e-10)
    np.testing.assert_allclose([plant.step(row) for row in u], free, atol=1e-10)
    one_step = NETS["narx"].simulate(x)
    np.testing.assert_allclose(model.predict(u, y, past=past), one_step[4:], atol=1e-10)
    np.testing.assert_allclose(model(x), one_step, atol=1e-10)
    for each, given in [(model, x), (matlab.close_loop(model), x[:, :2])]:
        z, t = each.network_inputs(given), each.output_scaling.inverse().on_host(x[:, 2:])
        rows = np.c_[z, np.tile(each.net.implied, (len(z), 1))]
        whole, member = (
            jaxnn.train(net, each.params, seen, t, trainer=jaxnn.LevenbergMarquardt(), epochs=5)
            for net, seen in [(each.net, z), (each.net.member, rows)]
        )
        assert whole.loss == pytest.approx(member.loss)
        assert whole.loss < np.mean((each.net.simulate(each.params, z)[1] - t) ** 2) / 2


def test_large_unscaled_outputs_are_no_divergence(load):
    net = Net([U], [TANSIG, LINEAR], {(0, 0): [1]}, {(0, 1): [1], (1, 0): [0]}, {1: []})
    net.b[1, 0] += 1e5
    np.testing.assert_allclose(load(net.fields()).predict(inputs(2)), net.simulate(inputs(2)))


def test_the_measured_output_may_be_any_input_on_any_scale(load):
    other = (1, [minmax([-20.0], [30.0])])
    net = Net([other, U], [TANSIG, LINEAR], {(0, 0): [1], (0, 1): [0]}, {(1, 0): [0]}, {1: Y})
    model, x = load(net.fields()), inputs(3)[:, [2, 0, 1]]
    with pytest.raises(ValueError, match="not scaled like the outputs"):
        matlab.close_loop(model)
    y = matlab.free_run(model, x[2:, 1:], past=(x[:2, 1:], x[:2, 0]), columns=[0])
    x[2:, :1] = y
    np.testing.assert_allclose(net.simulate(x)[2:], y, atol=1e-10)


def test_a_network_without_inputs_forecasts(load):
    net = Net([(1, Y)], [TANSIG, LINEAR], {(0, 0): [1, 2]}, {(1, 0): [0]}, {1: Y})
    y = inputs(3)[:, 2:]
    forecast = matlab.free_run(load(net.fields()), past=(None, y[:3]), steps=9)
    np.testing.assert_allclose(forecast, own_outputs_fed_back(net, y, 3), atol=1e-10)


@pytest.mark.parametrize(
    "kind", ["timedelay", "distdelay", "layrecnet", "out of order, two outputs"]
)
def test_priming_fills_input_delays_and_zeroes_layer_delays(kind, load):
    model = load(NETS[kind].fields())
    x = inputs(model.net.in_size)
    primed = matlab.prime(model, x[:5])
    np.testing.assert_allclose(primed.predict(x[5:]), NETS[kind].simulate(x, 5), atol=1e-10)


@pytest.mark.parametrize("size", [0, 2])
def test_a_closed_network_predicts_from_zeros_or_from_measured_outputs(size, load):
    narnet = Net([], [TANSIG, LINEAR], {}, {(0, 1): [1, 2], (1, 0): [0]}, {1: Y})
    net = NETS["closed narx"] if size else narnet
    model, x, y = load(net.fields()), inputs(size), inputs(3)[:4, 2:]
    np.testing.assert_allclose(model.predict(x), net.simulate(x), atol=1e-10)
    known = {(1, t): process(Y, y[t]) for t in range(4)}
    primed = matlab.prime(model, x[:4] if size else None, y)
    np.testing.assert_allclose(primed.predict(x[4:]), net.simulate(x, 4, known), atol=1e-10)
    with pytest.raises(ValueError, match="takes rows of 2" if size else r"np.empty\(\(ticks, 0"):
        model.predict(y)


def test_bad_loops_and_pasts_are_refused(load):
    model, x = load(NETS["narx"].fields()), inputs(3)
    with pytest.raises(ValueError, match="past has 1 ticks, but 2 are needed"):
        matlab.close_loop(model, (x[:1, :2], x[:1, 2]))
    with pytest.raises(ValueError, match="past u has 4 ticks but past y has 3"):
        matlab.close_loop(model, (x[:4, :2], x[:3, 2]))
    with pytest.raises(ValueError, match="without a delay"):
        matlab.close_loop(model, columns=[0])
    with pytest.raises(ValueError, match="x has 4 rows but y has 3"):
        matlab.prime(model, x[:4], x[:3, 2])
    with pytest.raises(ValueError, match="output is its last layer"):
        matlab.prime(load(NETS["out of order, two outputs"].fields()), x, np.ones((12, 4)))
    with pytest.raises(ValueError, match="needs its inputs as u"):
        matlab.free_run(model, past=(x[:, :2], x[:, 2]), steps=3)
    with pytest.raises(ValueError, match="time-delay or NARX"):
        matlab.close_loop(load(NETS["fitnet"].fields()))


def test_networks_are_found_by_matlabs_names(load):
    fit, pattern = as_object(NETS["fitnet"].fields()), NETS["patternnet"].fields()
    variables = {"a": fit, "results": {"net": pattern}, "nets": listed([1.0, fit]), "x": 1.0}
    with pytest.raises(ValueError, match=r"several networks.*a, results\.net, nets\{2\}"):
        load(None, **variables)
    with pytest.raises(ValueError, match="no network named 'x'"):
        load(None, "x", **variables)
    assert load(None, "results.net", **variables).net.out_size == 3
    with pytest.raises(ValueError, match=r"no shallow `network`.*\['x'\]"):
        load(None, x=1.0)


def test_idle_processing_sparse_weights_and_old_settings_are_read(load):
    fields, x = NETS["fitnet"].fields(), inputs(2)
    old = {"xmin": column([3, 200]), "xmax": column([9, 250]), "ymin": -1, "ymax": 1}
    fields["inputs"][0, 0]["processFcns"] = listed(["fixunknowns", "mapminmax"])
    fields["inputs"][0, 0]["processSettings"] = listed([{"no_change": 1}, old])
    fields["IW"][0, 0] = scipy.sparse.csc_array(fields["IW"][0, 0])
    np.testing.assert_allclose(load(fields).predict(x), NETS["fitnet"].simulate(x), atol=1e-10)


@pytest.mark.parametrize(
    ("group", "index", "field", "value", "message"),
    [
        ("layers", (1, 0), "transferFcn", "elliotsig", r"layers\{2\}.transferFcn is elliotsig"),
        ("layers", (0, 0), "netInputFcn", "netprod", "netprod, and only netsum"),
        ("inputWeights", (0, 0), "weightFcn", "dist", r"inputWeights\{1,1\}.weightFcn is dist"),
        ("inputs", (0, 0), "processFcns", listed(["processpca"]), "processed by processpca"),
        ("outputs", (0, 2), "processFcns", listed(["removerows"]), r"outputs\{3\}.*removerows"),
        ("IW", (0, 0), None, EMPTY, "untrained"),
        ("IW", (0, 0), None, np.ones((4, 3)), "2 rows after processing"),
        ("LW", (1, 0), None, np.full((3, 4), np.nan), r"layerWeights\{2,1\} holds NaN"),
    ],
)
def test_what_cannot_be_imported_is_named(load, group, index, field, value, message):
    fields = NETS["fitnet"].fields()
    fields[group][index] = fields[group][index] | {field: value} if field else value
    with pytest.raises(ValueError, match=message):
        load(fields)


def test_unreadable_files_say_how_to_save(tmp_path):
    path = tmp_path / "net.mat"
    path.write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM" + bytes(400))
    with pytest.raises(ValueError, match="v7.3 file.*'-v7'"):
        matlab.load(path)
    scipy.io.savemat(path, {"net": as_object(NETS["fitnet"].fields())}, do_compression=True)
    for content in (path.read_bytes()[:300], b"", b"x,y\n1,2\n" * 50):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged or is not a .mat file"):
            matlab.load(path)


def test_damage_names_the_file(load, tmp_path):
    fields = NETS["fitnet"].fields()
    huge = listed([{"size": 10**12}])
    for change in [{"b": EMPTY}, {"layerWeights": 1}, {"IW": "text"}, {"inputs": huge}]:
        with pytest.raises(ValueError, match=r"net\.mat (is not a MATLAB|cannot be imported)"):
            load(fields | change)
    scipy.io.savemat(path := tmp_path / "net.mat", {"net": fields}, do_compression=True)
    whole = path.read_bytes()
    for place in range(140, len(whole), 11):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 255]) + whole[place + 1 :])
        with pytest.raises(ValueError, match=r"net\.mat is damaged"):
            matlab.load(path)


@pytest.mark.parametrize("name", ["traingd", "traingdm", "trainrp"])
def test_the_table_of_names_gives_matlabs_updates(name, float64):
    page = (Path(__file__).parents[1] / "docs" / "matlab.md").read_text(encoding="utf-8")
    entry = re.search(rf"^\| `{name}` \|.*`(Optax.*)` \|$", page, re.MULTILINE)[1]
    trainer = eval(entry, {"Optax": jaxnn.Optax, "optax": optax, "matlab": matlab})
    x, t = np.random.default_rng(0).normal(size=(2, 9, 2))
    w = change = previous = np.zeros((2, 2))
    net, delta = jaxnn.Dense(2, 2, bias=False), 0.07
    run = jaxnn.train(net, {"weight": w}, x, t, trainer=trainer, loss="mse", epochs=20)
    for _ in range(20):
        gradient = 2 * (x @ w.T - t).T @ x / t.size
        if name == "trainrp":
            turn, previous = gradient * previous, gradient
            delta = delta * np.where(turn > 0, 1.2, np.where(turn < 0, 0.5, 1))
            change = -delta * np.sign(gradient)
        else:
            mc = 0.9 if name == "traingdm" else 0
            change = mc * change - 0.01 * (1 - mc) * gradient
        w = w + change
    np.testing.assert_allclose(run.params["weight"], w, rtol=1e-9)


def test_matlabs_own_narnet_runs_are_matched(shared_data):
    path = shared_data / "matlab" / "narnet_with_runs.mat"
    stored = scipy.io.loadmat(path)
    xi, xs, xf, y, y2 = (np.vstack(stored[name][0]) for name in ["Xi", "Xs", "Xf", "Y", "y2"])
    net, closed = matlab.load(path, "net"), matlab.load(path, "netc")
    np.testing.assert_allclose(matlab.prime(net, xi).predict(xs), y, rtol=0, atol=1e-10)
    for model in (matlab.prime(closed, None, xf), matlab.close_loop(net, (None, xf))):
        np.testing.assert_allclose(model.predict(np.empty((50, 0))), y2, rtol=0, atol=1e-10)


def test_matlabs_own_output_is_matched(shared_data):
    path = shared_data / "matlab" / "fitnet_chemical_with_xy.mat"
    stored = scipy.io.loadmat(path)
    y = matlab.load(path).predict(stored["x"].T)
    np.testing.assert_allclose(y, stored["y"].T, rtol=0, atol=1e-10)


def test_every_public_network_loads(shared_data):
    sizes = {}
    for path in sorted((shared_data / "matlab").glob("*.mat")):
        stored = scipy.io.loadmat(path, struct_as_record=False)
        for name in (name for name, value in stored.items() if isinstance(value, MatlabObject)):
            if path.stem == "radial_basis":
                with pytest.raises(ValueError, match="weightFcn is dist"):
                    matlab.load(path, name)
                continue
            model = matlab.load(path, name)
            sizes[path.stem, name] = model.net.parameter_count
            assert model.net.parameter_count == stored[name][0, 0].numWeightElements
    assert len(sizes) == 10
    narx = matlab.load(shared_data / "matlab" / "narx_open_welding.mat")
    assert isinstance(narx, jaxnn.DynamicModel)
    assert matlab.close_loop(narx).net.in_size == 2


def test_the_manuals_snippets_run(tmp_path, monkeypatch):
    """They need .mat files, which the test of all the other pages does not have."""
    page = (Path(__file__).parents[1] / "docs" / "matlab.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    for name, kind in {"fit.mat": "fitnet", "narx.mat": "narx"}.items():
        scipy.io.savemat(name, {"net": as_object(NETS[kind].fields())})
    x = inputs(2, rows=18)
    namespace = {"x": x, "t": x[:, :1], "u": x}
    for snippet in re.findall(r"^```py\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
        exec(snippet, namespace)
    assert namespace["simulated"].shape == namespace["one_step"].shape == (8, 1)
    assert namespace["model"].params[0]["weight"].dtype == np.float64


def test_a_narx_network_takes_one_bare_row_and_a_closed_one_needs_its_past(shared_data):
    model = matlab.load(shared_data / "matlab" / "narx_open_welding.mat")
    x = np.ones((12, model.net.in_size))
    np.testing.assert_array_equal(model.predict(x[0]), model.predict(x[:1])[0], strict=True)
    with pytest.raises(ValueError, match=r"prime\(model, x, y\)"):
        matlab.prime(matlab.close_loop(model), x[:, :-1])
