import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import jaxnn


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_signal_by_layer_draws_the_measurement_and_the_prediction():
    report = jaxnn.diagnose(jaxnn.mlp([4, 16, 16, 16]), only="signal")
    ax = jaxnn.plot.signal_by_layer({r"_$\bad$": report}, "gradient")
    measured, predicted = ax.lines
    np.testing.assert_array_equal(measured.get_ydata(), report.layers.gradient)
    np.testing.assert_array_equal(predicted.get_ydata(), report.layers.gradient_predicted)
    assert len(ax.get_legend().get_texts()) == 2
    ax.figure.canvas.draw()
    assert jaxnn.plot.signal_by_layer(report, ax=ax) is ax
    with pytest.raises(ValueError, match="results of jaxnn.diagnose"):
        jaxnn.plot.signal_by_layer(report.layers)


def test_the_pass_map_puts_depth_up_and_width_across():
    ax = jaxnn.plot.pass_map(pd.DataFrame([[1, 0.9], [0, 0.25]], index=[1, 8], columns=[4, 64]))
    assert {text.get_position(): text.get_text() for text in ax.texts}[1, 0] == "90%"
    assert [tick.get_text() for tick in ax.get_xticklabels()] == ["4", "64"]
    assert [tick.get_text() for tick in ax.get_yticklabels()] == ["1", "8"]


def test_the_example_finds_its_bug_and_draws_both_pictures(tmp_path):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "check_initializer.py"))
    findings = example["main"](tmp_path, depths=(1, 2), widths=(16,))
    assert list(findings.broken) == ["variance"]
    assert len(list(tmp_path.glob("*.png"))) == 2
