"""How often does a study on real training find a difference that is not there, or one that is?

Each repeat draws a fresh data set and runs a whole study on it. The arms of all the experiments
train together, and each experiment's arms are then judged on their own.
"""

import argparse
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from harness import print_setting, print_table
from scipy.stats import binomtest

import jaxnn
from jaxnn import initializers as init
from jaxnn.comparison._statistics import compare_pairs

ROWS, EPOCHS, RATES = 100, 30, [0.01, 0.03, 0.1]


class Arm(init.Initializer):
    """U(±limit) on its own keys. One feature may start at zero, and a share of runs at NaN."""

    salt: int = 0
    limit: float = 0.5
    blind_to: int = -1
    broken: float = 0.0

    def draw(self, key, layer):
        key, coin = jax.random.split(jax.random.fold_in(key, self.salt))
        weight, bias = (self.limit * part for part in init.uniform(1).draw(key, layer))
        if self.hidden:
            weight = jnp.where(jnp.arange(layer.in_size)[None] == self.blind_to, 0, weight)
            bias = jnp.where(jax.random.uniform(coin) < self.broken, jnp.nan, bias)
        return weight, bias


SAME = [f"keys {salt}" for salt in range(5)]
ARMS = {name: Arm(salt=salt) for salt, name in enumerate(SAME)} | {
    "copy": Arm(),
    "blind 0": Arm(blind_to=0, limit=2.0),
    "blind 1": Arm(blind_to=1, limit=2.0),
    "±1.5": Arm(limit=1.5),
    "±2": Arm(limit=2.0),
    "±4": Arm(limit=4.0),
    "broken": Arm(broken=0.3),
}
EXPERIMENTS = {
    "identical arms": [SAME[0], "copy"],
    "independent keys, 2 arms": SAME[:2],
    "independent keys, 5 arms": SAME,
    "mirror": ["blind 0", "blind 1"],
    "±0.5 against ±1.5": [SAME[0], "±1.5"],
    "±0.5 against ±2": [SAME[0], "±2"],
    "±0.5 against ±4": [SAME[0], "±4"],
    "±2 among 5 arms": [SAME[0], "±2", *SAME[1:4]],
    "±4 among 5 arms": [SAME[0], "±4", *SAME[1:4]],
    "30% of one arm's runs diverge": [SAME[0], "broken"],
}


def one_repeat(repeat):
    """Each split's scores in a study on fresh data, whose two features are exchangeable."""
    random = np.random.default_rng(repeat)
    x = random.normal(size=(ROWS, 2))
    y = np.tanh(x).sum(axis=1) + 0.3 * random.normal(size=ROWS)
    report = jaxnn.compare_initializers(
        jaxnn.mlp([2, 4, 1]),
        x,
        y,
        initializers=ARMS,
        learning_rates=RATES,
        epochs=EPOCHS,
        batch_size=None,
        key=repeat,
        progress=False,
    )
    return report.runs.pivot_table("score", "split", "initializer")


def judge(name, studies):
    """A difference is found where an interval excludes 0. With no margin, no rule is laxer."""
    arms, is_null = EXPERIMENTS[name], list(EXPERIMENTS).index(name) < 4

    def found(overlap):
        results = [compare_pairs(scores[arms], overlap, 0, 0.95) for scores in studies]
        if is_null:
            return results, sum(((r.low > 0) | (r.high < 0)).any() for r in results)
        return results, sum(r.verdict[0] == "better" for r in results)

    results, count = found(20 / 80)
    low, high = binomtest(int(count), len(studies)).proportion_ci()
    return {
        "experiment": name,
        "mean difference": f"{np.mean([r.difference[0] for r in results]):+.3f}",
        "detectable": f"{np.mean([r.detectable[0] for r in results]):.3f}",
        "found": f"{count / len(studies):.1%} ({low:.1%} to {high:.1%})",
        "without the overlap term": f"{found(0)[1] / len(studies):.1%}",
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=200)
    parser.add_argument("--keep", type=Path, help="a folder that keeps finished repeats")
    options = parser.parse_args()
    studies = []
    for repeat in range(options.repeats):
        kept = options.keep and options.keep / f"{repeat}.csv"
        if kept and kept.exists():
            studies.append(pd.read_csv(kept, index_col=0))
            continue
        studies.append(one_repeat(repeat))
        if kept:
            kept.parent.mkdir(parents=True, exist_ok=True)
            studies[-1].to_csv(kept)
    print_setting("optax")
    print(f"{len(studies)} studies; mean RMSE at ±0.5: {pd.concat(studies)[SAME[0]].mean():.3f}\n")
    print_table([judge(name, studies) for name in EXPERIMENTS])
