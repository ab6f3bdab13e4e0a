import gzip
import runpy
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]


def example(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


def test_the_oscillator_is_learned_from_its_trajectory():
    error, stiffness, damping = example("damped_oscillator")["main"]()
    assert error < 0.005
    assert (stiffness, damping) == pytest.approx((4, 0.4), abs=0.02)


def test_nielsens_network_learns_from_idx_files(tmp_path):
    labels = np.arange(100, dtype=np.uint8) % 10
    images = (255 * np.eye(16, dtype=np.uint8)[labels]).reshape(-1, 4, 4)
    for part, pack, suffix in ("train", gzip.compress, ".gz"), ("t10k", bytes, ""):
        for kind, values in ("images-idx3", images), ("labels-idx1", labels):
            header = np.array([0x800 + values.ndim, *values.shape], ">u4").tobytes()
            (tmp_path / f"{part}-{kind}-ubyte{suffix}").write_bytes(pack(header + values.tobytes()))
    script = example("nielsen_digits")
    assert script["accuracies"](*script["from_folder"](tmp_path), seeds=1, epochs=200) >= 0.9

    (tmp_path / "t10k-labels-idx1-ubyte").write_bytes(header + b"cut")
    with pytest.raises(SystemExit, match="not a whole IDX file"):
        script["from_folder"](tmp_path)


def test_every_block_of_the_tutorial_saves_its_picture(tmp_path):
    script, text = example("tutorial_pictures"), (ROOT / "docs/tutorial.md").read_text("utf-8")
    pairs = script["BLOCK_AND_PICTURE"].findall(text)
    assert len(pairs) == text.count("```python")
    assert all((ROOT / "docs/images" / name).exists() for _, name in pairs)

    (tmp_path / "page.md").write_text(text.split("## The perceptron")[0], "utf-8")
    script["main"](tmp_path / "page.md", tmp_path)
    assert (tmp_path / pairs[0][1]).read_bytes().startswith(b"\x89PNG")
