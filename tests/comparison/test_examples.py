import re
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


def shares_reached(printed):
    """The "reached goal" column, by initializer."""
    rows = re.findall(r"^(\S+) .* to [\d.]+ +(\d+)%", printed, re.MULTILINE)
    return {name: int(share) for name, share in rows}


def test_kolen_pollack(example):
    reached = shares_reached(example("kolen_pollack.py", "--seeds", "50", "--epochs", "1500"))
    assert reached["±0.5"] > reached["±4"] > reached["±10"]


def test_nguyen_widrow(example):
    printed = example("nguyen_widrow.py", "--seeds", "4", "--epochs", "300")
    assert printed.startswith("Winner: nguyen_widrow")
    assert shares_reached(printed) == {"nguyen_widrow": 100, "±0.5": 0}
