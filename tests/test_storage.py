import datetime as dt
import enum
import inspect
import json
import pickle
import subprocess
import sys
import tracemalloc
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from uuid import UUID
from zoneinfo import ZoneInfo

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxnn
from jaxnn._data.columns import Columns
from jaxnn.networks.combinators import Chain
from jaxnn.networks.network import Block, parameter_shapes
from jaxnn.storage._kinds import KINDS, NAMES
from jaxnn.storage._labels import label_kinds

FIXTURES = Path(__file__).parent / "fixtures" / "format1"
X = np.random.default_rng(0).normal(size=(6, 2))
NEURON = jaxnn.neuron([-4, -1], bias=12)


def with_any_params(net):
    random = np.random.default_rng(0)
    draws = jax.tree.map(lambda leaf: random.normal(size=leaf.shape), parameter_shapes(net))
    return jaxnn.Model(net, draws)


@pytest.mark.parametrize(
    "net",
    [
        jaxnn.mlp([2, 3, 1], hidden=jaxnn.transfer.gaussian(0.5), bias=False),
        jaxnn.rbf([2, 3, 1]),
        jaxnn.elman([2, 3, 1]),
        jaxnn.narx([2, 3, 2], bypass=True),
        jaxnn.recurrent_layer(2),
        jaxnn.tapped_delay(2, [0, 2], initial=[[1, 2], [3, 4]]),
        jaxnn.feedback(jaxnn.integrator(2, 0.1, leak=1, initial=[1, 2]), merge="subtract"),
        jaxnn.Graph(["a", "b"], ["y"], [("a", "y"), ("b", "y"), ("y", "y")], order="synchronous"),
        jaxnn.combine([NEURON, NEURON], [1, 2]).net,
    ],
    ids=lambda net: net.outline()[0],
)
def test_every_kind_of_network_comes_back_whole(net, tmp_path):
    model = with_any_params(net)
    jaxnn.save(model, tmp_path / "model")
    for again in (jaxnn.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert again.net == net
        jax.tree.map(
            lambda a, b: np.testing.assert_array_equal(a, b, strict=True),
            again.params,
            model.params,
        )


def answers(folder):
    """What the three fitted kinds of model in `folder` predict."""
    table = pd.DataFrame({"time": 1.7e9 + 30 * X[:, 0], "kind": ["a", "b"] * 3})
    regressor, classifier, dynamic = (
        jaxnn.load(folder / f"{kind}.jaxnn") for kind in ("regressor", "classifier", "dynamic")
    )
    return {
        "interval": np.array(regressor.predict_interval(table, 0.9)).tolist(),
        "probabilities": classifier.predict_proba(table).tolist(),
        "labels": classifier.predict(table).tolist(),
        "forecast": np.array(dynamic.forecast(X[:, 0], past=tuple(X.T), level=0.9)).tolist(),
    }


def test_files_of_format_1_still_give_their_predictions():
    expected, found = json.loads((FIXTURES / "answers.json").read_text()), answers(FIXTURES)
    assert found.pop("labels") == expected["labels"]
    for name, values in found.items():
        np.testing.assert_allclose(values, expected[name], rtol=1e-5, atol=1e-6)


def test_a_new_process_predicts_identically(tmp_path):
    for path in FIXTURES.glob("*.jaxnn"):
        jaxnn.save(jaxnn.load(path), tmp_path / path.name)
    script = (
        "import json, pathlib, runpy, sys;"
        "print(json.dumps(runpy.run_path(sys.argv[1])['answers'](pathlib.Path(sys.argv[2]))))"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, __file__, tmp_path])
    assert json.loads(printed) == answers(FIXTURES)


@dataclass(frozen=True)
class Square(jaxnn.Network):
    in_size = out_size = 2

    def init(self, key, initializer=None):
        return {f"w{i}": jnp.ones(2) for i in (2, 10)}

    def step(self, params, state, x):
        return state, params["w2"] * x**2 + params["w10"]


def test_own_functions_and_networks_are_restored_from_like(tmp_path):
    def build():
        return jaxnn.series(Square(), jaxnn.mlp([2, 3, 1], hidden=lambda n: n * abs(n)))

    model = with_any_params(build())
    jaxnn.save(model, tmp_path / "own")
    np.testing.assert_array_equal(
        jaxnn.load(tmp_path / "own", like=build()).predict(X), model.predict(X)
    )
    for like in (None, jaxnn.mlp([2, 1])):
        with pytest.raises(ValueError, match="your own 'Square 2 -> 2'.*like=net"):
            jaxnn.load(tmp_path / "own", like=like)


def test_truncated_damaged_and_foreign_files_are_named(tmp_path):
    jaxnn.save(NEURON, path := tmp_path / "model")
    whole = path.read_bytes()
    np.savez(tmp_path / "other.npz", x=X)
    flipped = whole.replace(np.float32(12).tobytes(), np.float32(13).tobytes())
    for content in [
        b"",
        whole[:-30],
        flipped,
        pickle.dumps(X),
        (tmp_path / "other.npz").read_bytes(),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a model saved by jaxnn, or it is truncated"):
            jaxnn.load(path)


def test_every_block_and_model_is_in_the_table_with_all_its_arguments():
    pending, absent = [Block, jaxnn.Model], set()
    while pending:
        pending += (kind := pending.pop()).__subclasses__()
        if kind.__module__.startswith("jaxnn.") and kind not in NAMES:
            absent.add(kind.__name__)
    assert absent == {"Block", "Composite", "Probe", "_LoopedDense"}  # Bases, and the engine's.
    for kind, attributes in KINDS.values():
        assert set(attributes.values()) == set(inspect.signature(kind).parameters)


def test_a_renamed_class_or_attribute_keeps_its_name_in_the_file(tmp_path, monkeypatch):
    class Rewired(Block):
        count: int
        in_size = out_size = 2

    monkeypatch.setitem(KINDS, "Blend", (Rewired, {"size": "count"}))
    monkeypatch.setitem(NAMES, Rewired, "Blend")
    jaxnn.save(jaxnn.Model(Rewired(7), ()), tmp_path / "model")
    assert header_of(tmp_path / "model")["model"] == model_node(node("Blend", size=7))
    assert jaxnn.load(tmp_path / "model").net.count == 7


def header_of(path):
    with np.load(path) as archive:
        return json.loads(archive["header"].tobytes())


def node(name, **fields):
    return {"object": [name, fields]}


def model_node(net, **changes):
    unset = dict.fromkeys(["input_scaling", "output_scaling", "columns", "output_names"])
    return node("Model", **dict(net=net, params=[], **unset, summary="", flat=False) | changes)


def write_header(path, model, version=1):
    text = model if isinstance(model, str) else json.dumps(model)
    header = f'{{"format": "jaxnn model", "version": {version}, "model": {text}}}'
    np.savez(path, header=np.frombuffer(header.encode(), np.uint8))


def nested(kind, inner, depth):
    return nested(kind, kind(inner), depth - 1) if depth else inner


def members(member, size):
    return node("Ensemble", member=member, size=size, average=True)


WIRE, HUGE = node("Select", in_size=1, channels=[0]), 40_000_000
LONG_DELAY = node("TappedDelay", size=1, delays=[10**6], initial=[0])
OVERSIZED = [
    node("Feedback", blocks=[node("TappedDelay", size=HUGE, delays=[1], initial=[0])]),
    node("TappedDelay", size=1000, delays=[10**6], initial=[0]),
    node("PresetDelay", size=HUGE),
    node("Integrator", size=HUGE, dt=1, method="euler", leak=0, initial=[0]),
    node("Dense", in_size=HUGE, out_size=1, transfer="linear", bias=True, recurrent=False),
    node("Radial", in_size=1, out_size=HUGE),
    node("Activation", size=HUGE, transfer="linear"),
    node("Select", in_size=HUGE, channels=[0]),
    node("Peak", size=HUGE),
    node("Blend", size=HUGE),
    members(LONG_DELAY, 1000),
    members(members(WIRE, 10**4), 10**4),
    node("Chain", blocks=[LONG_DELAY] * 11),
    node("Chain", blocks=[WIRE] * 10_001),
    nested(lambda inner: node("Chain", blocks=[inner]), WIRE, 100),
]
NONSENSE = [
    None,
    WIRE,
    {},
    {"array": "header"},
    {"label": ["pickle", "x"]},
    node("Path"),
    node("Model", net=WIRE, params=[]),
    model_node(3),
    model_node(WIRE, params=[1]),
    model_node(WIRE, columns="ab"),
    model_node(WIRE, input_scaling=WIRE),
    model_node(node("Activation", size=1, transfer={"transfer": ["tansig", 2]})),
    model_node(node("Rescale", offset=[[0]] * 3000, gain=[[1] * 3000], shift=0)),
    "[" * 100_000 + "]" * 100_000,
]


@pytest.mark.parametrize(
    ("model", "reason"),
    [*((model_node(net), "the limit") for net in OVERSIZED), *((each, "") for each in NONSENSE)],
    ids=lambda _: "",
)
def test_a_bad_header_is_refused_by_name_in_little_memory(model, reason, tmp_path):
    write_header(tmp_path / "bad.npz", model)
    tracemalloc.start()
    with pytest.raises(ValueError, match=f"bad.npz is not a model saved by jaxnn.*{reason}"):
        jaxnn.load(tmp_path / "bad.npz")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6


def test_only_what_will_load_is_saved(tmp_path):
    path, deepest = tmp_path / "model", nested(lambda net: Chain([net]), jaxnn.Gain(2), 99)
    jaxnn.save(jaxnn.Model(deepest, ()), path)
    with pytest.raises(ValueError, match="not saved.*more than 100 levels"):
        jaxnn.save(jaxnn.Model(Chain([deepest]), ()), path)
    with pytest.raises(ValueError, match="not saved.*holds NaN"):
        jaxnn.save(jax.tree.map(lambda leaf: leaf * np.nan, NEURON), path)
    assert jaxnn.load(path).net == deepest


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    write_header(tmp_path / "model.npz", {"future": 1}, version=4)
    with pytest.raises(ValueError, match="format version 4.*Upgrade"):
        jaxnn.load(tmp_path / "model.npz")


OSLO = ZoneInfo("Europe/Oslo")
LABELS = (
    *(b"\xff\0", Decimal("1.10"), Fraction(1, 3), 1 - 2j, UUID(int=5), ("a", (1, None))),
    *(dt.date(2024, 2, 29), dt.time(1, 2, 3, 4), dt.timedelta(-1, 2, 3)),
    dt.datetime(2024, 10, 27, 2, 30, tzinfo=OSLO, fold=1),
    *(np.datetime64(5, "ns"), np.timedelta64(3, "M"), pd.Timedelta(1001), pd.Period("2024Q3")),
    pd.Timestamp("2024-07-01 00:00:00.000000001", tz=OSLO),
    *(pd.Interval(0.5, 1.5, "left"), pd.Interval(pd.Timestamp("2020"), pd.Timestamp("2021"))),
)


def test_labels_come_back_as_they_were_also_from_a_file_of_format_2(tmp_path):
    assert {kind.type for kind in label_kinds().values()} < set(map(type, LABELS))
    model = jaxnn.Classifier(jaxnn.Gain(np.eye(len(LABELS))), (), output_names=LABELS)
    jaxnn.save(model, tmp_path / "model")
    for path in (tmp_path / "model", FIXTURES.parent / "format2" / "labels.jaxnn"):
        assert header_of(path)["version"] == 2
        found = jaxnn.load(path).predict(np.eye(len(LABELS)))
        assert [(type(a), str(a), a) for a in found] == [(type(a), str(a), a) for a in LABELS]


def test_format_1_is_written_when_it_suffices(tmp_path):
    for path in (FIXTURES / "regressor.jaxnn", FIXTURES / "classifier.jaxnn"):
        jaxnn.save(jaxnn.load(path), tmp_path / path.name)
        assert header_of(tmp_path / path.name) == header_of(path)


def test_a_dynamic_model_of_format_1_becomes_that_of_format_2(tmp_path):
    model, newer = jaxnn.load(FIXTURES / "dynamic.jaxnn"), FIXTURES.parent / "format2/dynamic.jaxnn"
    assert model.net.reach == header_of(FIXTURES / "dynamic.jaxnn")["model"]["object"][1]["reach"]
    assert model == jaxnn.load(newer)
    jaxnn.save(model, tmp_path / "model")
    assert header_of(tmp_path / "model") == header_of(newer)
    assert header_of(newer)["version"] == 2


def test_a_median_of_format_1_also_opens_within_another_network(tmp_path):
    delays = node("TappedDelay", size=1, delays=[1], initial=[0])
    listed = node("Ensemble", member=delays, size=3, average=False)
    median = node("Chain", blocks=[listed, node("Median", members=3, size=1)])
    write_header(tmp_path / "model.npz", model_node(node("Chain", blocks=[WIRE, median])))
    assert jaxnn.load(tmp_path / "model.npz").predict([1, 2, 3]).tolist() == [[0], [1], [2]]


Side = enum.StrEnum("Side", ["left", "right"])
Sensor = enum.Enum("Sensor", ["a", "b"])


@pytest.mark.parametrize(
    "pair",
    [
        pd.qcut([0.0, 1.0], 2),
        np.array(["2024-01-01", "2024-01-02"], "M8[ns]"),
        pd.to_timedelta([1, 2]),
        pd.date_range("2024", periods=2, tz="Asia/Tokyo"),
        [("a", 1), ("b", 2)],
        pd.Series(list(Side), dtype=object),
        [False, True],
        [1, 2**63 + 1],
    ],
)
def test_a_fit_predicts_and_saves_the_labels_that_it_was_given(pair, tmp_path):
    y = pd.Series(pair).iloc[[0, 1] * 10].reset_index(drop=True)
    x = pd.DataFrame({("day", dt.date(2024, 1, 1)): [-1.0, 1.0] * 10})
    model = jaxnn.fit_classifier(x, y, net=jaxnn.mlp([1, 2]), members=1, progress=False)
    jaxnn.save(model, tmp_path / "model")
    for each in (model, jaxnn.load(tmp_path / "model")):
        assert each.predict(x).tolist() == y.tolist()


def test_a_name_of_the_callers_own_class_is_kept_as_text_and_still_matches(tmp_path):
    table = pd.DataFrame({Sensor.a: [1.0], Sensor.b: [2.0]})
    model = jaxnn.Model(jaxnn.Gain([[1, 10]]), (), columns=Columns.of("x", table))
    jaxnn.save(model, tmp_path / "model")
    again = jaxnn.load(tmp_path / "model")
    assert again.columns.names == ("Sensor.a", "Sensor.b")
    assert again.predict(table.iloc[:, ::-1]) == model.predict(table) == [[21]]


def test_a_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def disk_full(file, **arrays):
        file.write(b"half")
        raise OSError("No space left on device")

    jaxnn.save(NEURON, tmp_path / "model")
    monkeypatch.setattr(np, "savez", disk_full)
    with pytest.raises(OSError, match="No space"):
        jaxnn.save(jaxnn.neuron([1, 1]), tmp_path / "model")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    assert jaxnn.load(tmp_path / "model").predict([2, 2]) == pytest.approx(0.880797)
