"""Checkpoints, Ctrl-C and saved studies."""

import json
import shutil
from pathlib import Path

import jax
import optax
import pandas as pd
import pytest

import jaxnn
from jaxnn import initializers as init
from jaxnn.comparison import study
from jaxnn.comparison.fingerprint import fingerprint
from jaxnn.networks import protocol
from jaxnn.training.tiles import Tiling

SAVED = Path(__file__).parent / "saved_study"


@pytest.fixture(scope="module")
def finished(report, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    report.save(folder)
    return folder


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_after_a_kill_the_same_call_trains_only_the_rest(
    report, compare, finished, tmp_path, monkeypatch
):
    folder = shutil.copytree(finished, tmp_path / "killed")
    (folder / "setting0-split5-seed0.npz").unlink()
    (folder / "setting0-split4-seed0.npz").rename(folder / ".half-written.unfinished")
    assert "Unfinished: 4 of 6 splits" in str(jaxnn.load_study(folder))

    calls, train = [], study.train_population
    monkeypatch.setattr(study, "train_population", lambda *a: calls.append(a) or train(*a))
    resumed = compare(checkpoint=folder, margin=3)
    assert len(calls) == 2
    assert resumed.margin == 3
    for each in (resumed, jaxnn.load_study(folder)):
        pd.testing.assert_frame_equal(each.trials, report.trials, check_exact=True)


@pytest.mark.parametrize("all_finish", [False, True])
def test_ctrl_c_keeps_the_finished_splits(report, compare, tmp_path, monkeypatch, all_finish):
    run, presses = Tiling.run, [KeyboardInterrupt]

    def interrupted(self, function, *others):
        if (
            presses
            and function.__name__ == "advance_tile"
            and len(list(tmp_path.glob("*.npz"))) == 3
        ):
            if all_finish:
                run(self, function, *others)
            raise presses.pop()
        run(self, function, *others)

    monkeypatch.setattr(Tiling, "run", interrupted)
    with pytest.warns(UserWarning, match="study was interrupted"):
        part = compare(checkpoint=tmp_path)
    assert not part.complete
    pd.testing.assert_frame_equal(part.runs, report.runs.query("split < 3").reset_index(drop=True))


def test_a_foreign_folder_is_refused_and_left_alone(compare, arguments, finished, tmp_path):
    before = contents(finished)
    with pytest.raises(ValueError, match="differs in: data; epochs"):
        compare(checkpoint=finished, y=arguments["y"] + 1e-9, epochs=31)
    assert contents(finished) == before

    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(ValueError, match="holds something else"):
        compare(checkpoint=tmp_path)
    assert contents(tmp_path) == {"thesis.tex": b"mine"}


def test_functions_are_known_by_what_they_compute(plan):
    def digests(scale=0.1, slope=1.0, rate=0.1):
        own = init.custom(lambda key, shape, dtype: scale * jax.random.normal(key, shape, dtype))
        net = jaxnn.mlp([2, 3, 1], lambda n: jax.nn.relu(slope * n))
        arms = {"own": own, "fixed": init.uniform(scale)}
        planned = plan(net=net, initializers=arms, trainer=optax.sgd(rate), learning_rates=None)
        return set(fingerprint(planned).items())

    first = digests()
    assert digests() == first
    assert dict(digests(scale=0.2) - first).keys() == {"initializers"}
    for changes in ({"slope": 2.0}, {"rate": 0.2}):
        assert dict(digests(**changes) - first).keys() == {"network, loss or trainer"}


def test_a_study_saved_in_format_1_still_loads():
    report = jaxnn.load_study(SAVED)
    assert report.complete
    assert report.runs.groupby("initializer").size().tolist() == [6] * 3
    assert report.analyze(metric="rmse").summary.score.lt(1).all()
    with pytest.raises(ValueError, match="checkpoint="):
        report.replay(0)


def test_unreadable_folders(tmp_path):
    with pytest.raises(FileNotFoundError, match="no study.json"):
        jaxnn.load_study(tmp_path)
    folder = shutil.copytree(SAVED, tmp_path / "copy")
    (folder / "setting0-split1-seed0.npz").write_bytes(b"PK")
    with pytest.raises(ValueError, match="split1-seed0.npz is damaged"):
        jaxnn.load_study(folder)
    (folder / "study.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(ValueError, match="format 2"):
        jaxnn.load_study(folder)


def test_parts_of_a_study_are_joined(compare, arguments, tmp_path):
    x, y = arguments["x"], arguments["y"]
    datasets = {"plain": (x, y), "squared": (x, y**2)}
    for name, data in datasets.items():
        compare(x={name: data}, y=None).save(tmp_path / name)
    joined = jaxnn.load_study(tmp_path / "plain", tmp_path / "squared")
    assert str(joined) == str(compare(x=datasets, y=None))
    with pytest.raises(ValueError, match="no further part"):
        jaxnn.load_study(tmp_path / "plain", tmp_path / "plain")


def test_a_float64_checkpoint_does_not_depend_on_earlier_calls(tmp_path):
    def run():
        with jax.enable_x64(True):
            options = {"splits": 2, "seeds": 1, "epochs": 1, "checkpoint": tmp_path}
            return jaxnn.compare_initializers(net, *jaxnn.tasks.sine(40), **options).trials

    net = jaxnn.mlp([1, 3, 1])
    protocol._parameter_shapes.cache_clear()
    assert net.parameter_count == 10  # Works out the shapes in float32.
    first = run()
    protocol._parameter_shapes.cache_clear()
    pd.testing.assert_frame_equal(run(), first)
