import json
import pickle
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxnn
from jaxnn import storage
from jaxnn.networks.protocol import parameter_shapes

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


def test_a_newer_file_asks_for_an_upgrade(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(storage, "VERSION", 2)
        jaxnn.save(NEURON, tmp_path / "model")
    with pytest.raises(ValueError, match="format version 2.*Upgrade"):
        jaxnn.load(tmp_path / "model")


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
