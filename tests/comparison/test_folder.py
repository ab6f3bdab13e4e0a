"""Checkpoints, Ctrl-C and saved studies."""

import json
import shutil
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
import optax
import pandas as pd
import pytest

import jaxnn
from jaxnn import initializers as init
from jaxnn._engine.tiles import Tiling
from jaxnn.comparison import _running
from jaxnn.comparison._fingerprint import _digest, fingerprint
from jaxnn.comparison._folder import Folder
from jaxnn.networks import network as protocol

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

    calls, train = [], _running.train_members
    monkeypatch.setattr(
        _running, "train_members", lambda *a, **k: calls.append(a) or train(*a, **k)
    )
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
    with pytest.raises(ValueError, match="split1-seed0.npz is not .* damaged"):
        jaxnn.load_study(folder)
    (folder / "study.json").write_text(json.dumps({"format": 3}))
    with pytest.raises(ValueError, match="format 3"):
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


class Scaled(init.Initializer):
    gain: int
    base: init.Initializer

    def draw(self, key, layer):
        return jax.tree.map(lambda values: self.gain * values, self.base.draw(key, layer))


def on_copied_rows(gain=3, **changes):
    """The call behind saved_copies, which 0.3.0 wrote, and saved_study_2."""
    x = np.tile(np.linspace(-1, 1, 25), 2)
    arms = {"plain": init.uniform(0.5), "scaled": Scaled(gain, init.uniform(0.25))}
    options = {"splits": 2, "seeds": 1, "epochs": 2, "learning_rates": 0.1} | changes
    return jaxnn.compare_initializers(jaxnn.mlp([1, 2, 1]), x, x * x, initializers=arms, **options)


def half_done(name, tmp_path):
    """A saved study without its second split, as if this version of JAX had written it."""
    folder = shutil.copytree(SAVED.with_name(name), tmp_path / "old")
    saved = Folder(folder)
    all_facts, digests = saved.read_index()
    (first, _) = saved.read(all_facts).items()
    (folder / "setting0-split1-seed0.npz").unlink()
    saved._write_index(all_facts, digests | {"JAX version": _digest([jax.__version__])})
    saved.read_index()
    saved.write(*first)
    return folder


def test_a_study_of_format_1_resumes_with_its_own_splits(tmp_path):
    scores = jaxnn.load_study(SAVED.with_name("saved_copies")).summary.score.tolist()
    assert scores == pytest.approx([0.3761923, 0.3784575])
    folder = half_done("saved_copies", tmp_path)
    with pytest.raises(ValueError, match="differs in: initializers"):
        on_copied_rows(gain=4, checkpoint=folder)
    resumed = on_copied_rows(checkpoint=folder)
    assert resumed.splits[1].test.tolist() == [5, 7, 11, 18, 19, 20, 23, 29, 39, 48]
    assert "copies of training rows" in str(resumed)
    resumed.analyze(margin=2).save(folder)
    assert jaxnn.load_study(folder).margin == 2
    jaxnn.load_study(folder).save(tmp_path / "new")
    for each in (resumed, jaxnn.load_study(folder), on_copied_rows(checkpoint=tmp_path / "new")):
        assert each.summary.score.tolist() == pytest.approx(scores, rel=1e-4)


def test_a_study_of_format_2_loads_and_resumes(tmp_path):
    scores = jaxnn.load_study(SAVED.with_name("saved_study_2")).summary.score.tolist()
    assert scores == pytest.approx([0.3260297, 0.3420064])
    folder = half_done("saved_study_2", tmp_path)
    with pytest.raises(ValueError, match="differs in: initializers"):
        on_copied_rows(gain=4, checkpoint=folder)
    for each in (on_copied_rows(checkpoint=folder), jaxnn.load_study(folder)):
        assert each.summary.score.tolist() == pytest.approx(scores, rel=1e-4)


def test_within_one_version_the_slightest_change_is_another_study(compare, arguments, finished):
    arms = arguments["initializers"] | {"a": init.uniform(0.500001)}
    with pytest.raises(ValueError, match="differs in: initializers"):
        compare(checkpoint=finished, initializers=arms)


def test_the_keys_of_study_json_are_those_of_its_format(finished):
    new, old = (
        json.loads((folder / "study.json").read_bytes())["settings"][0]
        for folder in (finished, SAVED.with_name("saved_study_2"))
    )
    assert list(new) == list(old)


def test_saving_a_report_judged_anew_keeps_its_terms(report, tmp_path):
    report.save(tmp_path)
    judged = report.analyze(metric="test_loss", margin=5, level=0.99)
    judged.save(tmp_path)
    assert str(jaxnn.load_study(tmp_path)) == str(judged) != str(report)


def test_a_piece_of_another_study_or_split_is_refused(compare, finished, tmp_path):
    compare(key=1, checkpoint=tmp_path / "other")
    folder = shutil.copytree(finished, tmp_path / "mixed")
    name = "setting0-split1-seed0.npz"
    for source in (tmp_path / "other" / name, finished / "setting0-split2-seed0.npz"):
        shutil.copy(source, folder / name)
        with pytest.raises(ValueError, match=f"{name} belongs to another study, or was renamed"):
            compare(checkpoint=folder)


def test_of_studies_that_start_together_exactly_one_gets_the_folder(report, tmp_path):
    gate = threading.Barrier(6)

    def claim(folder, name):
        gate.wait()
        try:
            Folder(folder).claim(report._facts, {"data": name})
        except ValueError:
            return None
        return name

    with ThreadPoolExecutor(6) as pool:
        for folder in (tmp_path / str(attempt) for attempt in range(20)):
            winners = [name for name in pool.map(claim, [folder] * 6, "aabbcc") if name]
            assert winners == [Folder(folder).read_index()[1]["data"]] * 2


@pytest.mark.parametrize("name", ["study.json", "setting0-split1-seed0.npz"])
def test_any_changed_byte_is_named_or_harmless(name, tmp_path):
    folder = shutil.copytree(SAVED.with_name("saved_study_2"), tmp_path / "copy")
    whole, trials = (folder / name).read_bytes(), jaxnn.load_study(folder).trials
    for place in range(0, len(whole), 23):
        (folder / name).write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            outcome = jaxnn.load_study(folder).trials.equals(trials)
        except ValueError as error:
            outcome = name in str(error)
        assert outcome, place


@pytest.mark.parametrize(
    "changes",
    [
        {"splits": 10**12},
        {"seeds": 10**4},
        {"arms": 3},
        {"level": 2},
        {"metric": "x"},
        {"about": {}},
    ],
)
def test_an_index_without_a_checksum_is_checked_too(changes, tmp_path):
    folder = shutil.copytree(SAVED, tmp_path / "copy")
    index = json.loads((folder / "study.json").read_bytes())
    index["settings"][0] |= changes
    (folder / "study.json").write_text(json.dumps(index))
    with pytest.raises(ValueError, match="study.json"):
        jaxnn.load_study(folder)


def test_a_small_piece_cannot_unpack_to_much(tmp_path):
    folder = shutil.copytree(SAVED, tmp_path / "copy")
    np.savez_compressed(folder / "setting0-split0-seed0.npz", loss=np.zeros(5_000_000))
    tracemalloc.start()
    with pytest.raises(ValueError, match="split0-seed0.npz .* the limit is"):
        jaxnn.load_study(folder)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_000_000
