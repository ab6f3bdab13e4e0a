import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def example(tmp_path, capsys):
    """Run a script at a small size, and return what it printed."""

    def run(name, *arguments):
        figure = tmp_path / "figure.png"
        runpy.run_path(str(EXAMPLES / name))["main"](["--figure", str(figure), *arguments])
        assert plt.imread(figure).std() > 0
        plt.close("all")
        return capsys.readouterr().out

    return run


def test_compare_digits(example):
    printed = example("compare_digits.py", "--splits", "2", "--epochs", "3")
    scores = [line.split()[1] for line in printed.splitlines() if line.endswith("beaten")]
    assert len(scores) == 5
    assert all(float(score.rstrip("%")) < 15 for score in scores)
