import dataclasses
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import jaxnn
from jaxnn import plot


@pytest.fixture(scope="module")
def report():
    yield jaxnn.load_study(Path(__file__).parents[1] / "comparison" / "saved_study")
    plt.close("all")


def changed(report, **facts):
    return dataclasses.replace(report, _facts=[dataclasses.replace(report._facts[0], **facts)])


def test_paired_differences(report):
    ax = plot.paired_differences(report)
    intervals = [line.get_xdata() for line in ax.lines[1::2]]
    np.testing.assert_allclose(intervals, report.pairs[["low", "high"]])
    assert [text.get_text() for text in ax.texts] == report.pairs.verdict.tolist()
    assert ax.patches[0].get_width() == pytest.approx(2 * report.margin)


def test_scores(report):
    _, ax = plt.subplots()
    assert plot.scores(report, ax=ax) is ax
    np.testing.assert_allclose(ax.lines[-1].get_ydata(), report.summary.score)


def test_score_by_scale(report):
    line, star = plot.score_by_scale(report).lines
    np.testing.assert_allclose(line.get_xydata().T, [[0.1, 0.5, 2], report.summary.score])
    assert star.get_xdata() == [report.best_scale.scale[0]]


def test_scale_by_rate(report):
    expected = report.trials.pivot_table("score", "learning_rate", "initializer")
    np.testing.assert_allclose(plot.scale_by_rate(report).images[0].get_array(), expected)


def test_learning_curves_go_on_after_runs_have_stopped(report):
    for line in plot.learning_curves(report, curve="loss").lines:
        assert line.get_xdata()[-1] == 20
        assert line.get_ydata()[-1] < line.get_ydata()[0]


def test_share_converged(report):
    ends = [line.get_ydata()[-1] for line in plot.share_converged(report).lines]
    np.testing.assert_allclose(ends, report.summary.reached)
    assert max(ends) > 0


def test_names_stay_text(report):
    ax = plot.learning_curves(changed(report, arms=["$x^$", "_hidden", "c"]))
    ax.figure.canvas.draw()
    assert len(ax.get_legend().texts) == 3


@pytest.mark.parametrize(
    ("figure", "facts", "cure"),
    [
        (plot.share_converged, {"goal": None}, "goal="),
        (plot.score_by_scale, {"scales": [None] * 3}, "sweep_scale"),
        (plot.scale_by_rate, {"rates": []}, "no learning rate"),
    ],
)
def test_a_figure_that_does_not_apply(report, figure, facts, cure):
    with pytest.raises(ValueError, match=cure):
        figure(changed(report, **facts))
