"""Which range should I use? Seven initializers on twelve data sets and four networks.

Each data set is checkpointed in a folder of its own, so the study can be stopped and resumed, or
shared out with --only. Once all are done, the script trains nothing and only reports.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import public_data
from harness import print_setting

import jaxnn
from jaxnn import initializers as init

ARMS = {**init.LITERATURE, "±1": init.uniform(1), "glorot": init.glorot()}
MOST_ROWS = 1000
CLASSIFICATIONS = ["landsat", "cancer1", "diabetes1", "glass1", "thyroid1", "penguins"]
NAMES = [*CLASSIFICATIONS, *public_data.UCI_REGRESSIONS, "building2", "auto_mpg"]


def network(transfer, depth):
    return lambda inputs, outputs: jaxnn.mlp([inputs, *[16] * depth, outputs], transfer)


NETWORKS = {
    f"{shape} {transfer}": network(transfer, depth)
    for shape, depth in {"shallow": 1, "deep": 4}.items()
    for transfer in ("tanh", "logsig")
}


def read(folder, name):
    if name in public_data.UCI_REGRESSIONS:
        return public_data.uci_regression(folder, name)
    if name == "penguins":
        table = pd.read_csv(folder / name / "penguins.csv").dropna()
        return table.drop(columns="species"), table["species"].to_numpy()
    if name == "auto_mpg":
        path = folder / name / "auto-mpg.data"
        table = pd.read_csv(path, sep=r"\s+", header=None, na_values="?").dropna()
        return table.iloc[:, 1:8].to_numpy(), table[0].to_numpy()
    parts = public_data.landsat(folder) if name == "landsat" else public_data.proben1(folder, name)
    return map(np.concatenate, zip(*parts, strict=True))


def dataset(folder, name):
    x, y = read(folder, name)
    if len(y) > MOST_ROWS:
        rows = np.random.default_rng(0).choice(len(y), MOST_ROWS, replace=False)
        x, y = x[rows], y[rows]
    return jaxnn.Dataset(x, y, loss="cross_entropy" if name in CLASSIFICATIONS else "mse")


def excess(report):
    """Each arm's score above the best arm's, as a share of a constant predictor's score."""
    rows = {}
    for analysis in report.analyses:
        means, labels = analysis.scores.mean(), analysis.facts.labels
        rows[labels["network"], labels["dataset"]] = 100 * (means - means.min()) / analysis.baseline
    return pd.DataFrame(rows).T


def draw(report, path):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(1, 4, figsize=(11, 3.4), sharey=True, layout="constrained")
    for ax, name in zip(axes, NETWORKS, strict=True):
        values = excess(report).loc[name]
        ax.plot(values.to_numpy().T, ".", color="#6B7280", alpha=0.5)
        ax.plot(values.mean().to_numpy(), "_", color="#D55E00", markersize=18, markeredgewidth=2.5)
        ax.set_xticks(range(len(ARMS)), ARMS, rotation=45)
        ax.set_xlim(-0.6, len(ARMS) - 0.4)
        ax.set_yscale("symlog", linthresh=1)
        ax.set_yticks([0, 0.5, 1, 3, 10, 30], ["0", "0.5", "1", "3", "10", "30"])
        ax.set_title(name, loc="left")
        ax.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylabel("score above the best arm's\n(% of a constant predictor's)")
    figure.suptitle("A dot for each data set, and a bar for their mean. Lower is better.")
    figure.savefig(path, dpi=100)


def print_results(report):
    print_setting("optax")
    print(f"{len(report.trials):,} runs, {report.runs.diverged.sum()} of the tuned ones diverged")
    print(f"Verdicts within a data set: {report.pairs.verdict.value_counts().to_dict()}")
    seen = [analysis.pairs.detectable / analysis.baseline for analysis in report.analyses]
    print(f"Median detectable difference: {np.median(seen):.1%} of a constant predictor's score")
    print(f"Tunings at the grid's edge: {report.summary.rate_at_edge.mean():.0%}\n")
    beaten = ~report.summary.pivot(columns="initializer", index=["network", "dataset"]).unbeaten
    decided = report.across.query("verdict != 'inconclusive'")
    tables = {
        "Mean rank": report.to_markdown("ranks"),
        "Data sets on which it was beaten": beaten.groupby("network")
        .sum()[list(ARMS)]
        .to_markdown(),
        "Mean excess": excess(report).groupby(level=0).mean().to_markdown(floatfmt=".1f"),
        "Decided across the data sets": decided.to_markdown(index=False, floatfmt=".3f"),
        "Scores": report.to_markdown("overview"),
    }
    for title, table in tables.items():
        print(f"{title}\n\n{table}\n")


if __name__ == "__main__":
    parser = public_data.parser(__doc__)
    parser.add_argument("checkpoints", type=Path, help="the folder that keeps the study")
    parser.add_argument("--only", choices=NAMES, help="train this data set alone")
    parser.add_argument("--figure", default="which_range.png")
    options = parser.parse_args()
    for name in [options.only] if options.only else NAMES:
        jaxnn.compare_initializers(
            NETWORKS,
            {name: dataset(options.folder, name)},
            initializers=ARMS,
            learning_rates=[0.003, 0.01, 0.03, 0.1, 0.3],
            seeds=2,
            checkpoint=options.checkpoints / name,
        )
    if not options.only:
        report = jaxnn.load_study(*(options.checkpoints / name for name in NAMES))
        print_results(report)
        draw(report, options.figure)
