"""The time to import MATLAB's networks and to export ONNX, and onnxruntime beside predict."""

import functools
import tempfile
import timeit
from pathlib import Path

import jax
import numpy as np
import onnxruntime
import scipy.io
from harness import print_setting, print_table
from public_data import parser

import jaxnn
import jaxnn.onnx


def milliseconds(function, *arguments, repeats=5):
    return 1000 * min(
        timeit.repeat(functools.partial(function, *arguments), number=1, repeat=repeats)
    )


def importing(folder):
    path = folder / "matlab" / "fitnet_chemical_with_xy.mat"
    stored = scipy.io.loadmat(path)
    error = np.abs(jaxnn.matlab.load(path).predict(stored["x"].T) - stored["y"].T).max()
    print_table([{"load_ms": milliseconds(jaxnn.matlab.load, path), "largest error": error}])


def exporting(path):
    random, rows = np.random.default_rng(0), []
    for members in (1, 100, 1000):
        net = jaxnn.Ensemble(jaxnn.mlp([8, 16, 1]), members)
        shapes = jax.eval_shape(net.init, jax.random.key(0))
        model = jaxnn.Model(net, jax.tree.map(lambda a: random.random(a.shape, np.float32), shapes))
        row = {
            "members": members,
            "export_ms": milliseconds(jaxnn.onnx.export, model, path, repeats=1),
        }
        session = onnxruntime.InferenceSession(path)
        for count in (1, 1000):
            x = random.normal(size=(count, 8))
            row[f"onnxruntime_ms, {count}"] = milliseconds(session.run, None, {"x": x})
            row[f"predict_ms, {count}"] = milliseconds(model.predict, x)
        rows.append(row | {"kB": path.stat().st_size // 1000})
    print_table(rows)


if __name__ == "__main__":
    data = parser(__doc__).parse_args().folder
    print_setting("onnx", "onnxruntime")
    importing(data)
    with tempfile.TemporaryDirectory() as scratch:
        exporting(Path(scratch) / "model.onnx")
