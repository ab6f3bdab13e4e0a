"""Does it matter which of the literature's five weight ranges a network starts from?

Trains 2,500 networks on scikit-learn's handwritten digits, prints the verdicts, and draws them.
"""

import argparse

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

import jaxnn


def draw(report, path):
    figure, (left, right) = plt.subplots(
        1, 2, figsize=(10.5, 4.6), width_ratios=[1, 1.3], layout="constrained"
    )
    jaxnn.plot.scores(report, ax=left).set_xlabel("range of the starting weights")
    jaxnn.plot.paired_differences(report, ax=right)
    figure.get_layout_engine().set(rect=(0.01, 0.01, 0.98, 0.83), wspace=0.06)
    question = f"Which range of starting weights is best? {len(report.trials):,} networks on digits"
    figure.text(0.015, 0.94, question, fontsize=14, weight="bold")
    figure.text(0.015, 0.88, report.conclusion, fontsize=12, color="#374151")
    figure.savefig(path, dpi=110)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figure", default="digits.png", help="where to write the figure")
    parser.add_argument("--splits", type=int, default=20)
    parser.add_argument("--epochs", type=int, default=60)
    options = parser.parse_args(arguments)

    x, labels = load_digits(return_X_y=True)
    net = jaxnn.mlp([64, 16, 10])
    report = jaxnn.compare_initializers(
        net, x, labels, loss="cross_entropy", splits=options.splits, epochs=options.epochs
    )
    print(report)
    draw(report, options.figure)
    print(f"\nWrote {options.figure}")


if __name__ == "__main__":
    main()
