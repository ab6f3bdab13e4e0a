"""The runs, analysed: each setting's tuned rates, scores and verdicts, and those over several."""

import functools
from dataclasses import dataclass

import numpy as np

from jaxnn import _pandas as pd
from jaxnn.comparison import _statistics as statistics
from jaxnn.comparison._facts import EPOCHS, METRICS, Facts, Measurements, Metric

_MARGIN_SHARE = 0.01  # Of the constant predictor's score.


@dataclass(frozen=True, eq=False)
class Analysis:
    """The analysis of one setting.

    Attributes:
        index: The setting's place in the study.
        done: The measurements of its first run sets, in order.
    """

    index: int
    facts: Facts
    done: list[Measurements]

    @functools.cached_property
    def values(self) -> dict[str, np.ndarray]:
        """The results by name, with the axes (arms, rates, replicates, seeds of each)."""
        parts = {name: [each[name] for each in self.done] for name in self.done[0]}
        if self.facts.replicate == "split":
            return {name: np.stack(each, axis=2) for name, each in parts.items()}
        return {name: np.concatenate(each, axis=2)[:, :, :, None] for name, each in parts.items()}

    @property
    def replicates(self) -> int:
        return self.values["status"].shape[2]

    @property
    def metric(self) -> Metric:
        return METRICS.get(self.facts.metric) or Metric(self.facts.metric.removeprefix("own_"))

    @property
    def baseline(self) -> float:
        """The constant predictor's score."""
        return float(self.values[f"constant_{self.facts.metric}"].mean())

    @property
    def margin(self) -> float:
        default = float(f"{_MARGIN_SHARE * abs(self.baseline):.2g}")
        return default if self.facts.margin is None else self.facts.margin

    @functools.cached_property
    def chosen(self) -> np.ndarray:
        """The tuned rate's place in the grid, (arms, replicates). No test score has a say."""
        facts = self.facts
        if facts.held_out and facts.metric != EPOCHS:
            return self.values["validation_loss"].mean(axis=3).argmin(axis=1)

        # The scored runs would flatter the rate that they chose, so the other replicates choose.
        def elsewhere(name: str) -> np.ndarray:
            means = self.values[name].mean(axis=3, dtype=float)
            return means.sum(axis=2, keepdims=True) - means

        criteria = ["loss", EPOCHS] if facts.metric == EPOCHS else ["loss"]
        return np.lexsort([elsewhere(name) for name in criteria], axis=1)[:, 0]

    def tuned(self, name: str) -> np.ndarray:
        """A result at the tuned rates: (arms, replicates, seeds of each, ...)."""
        arm, replicate = np.indices(self.chosen.shape)
        return self.values[name][arm, self.chosen, replicate]

    @functools.cached_property
    def scores(self) -> "pd.DataFrame":
        """The mean over the seeds, with a row for each replicate and a column for each arm."""
        return pd.DataFrame(self.tuned(self.facts.metric).mean(axis=2).T, columns=self.facts.arms)

    @functools.cached_property
    def pairs(self) -> "pd.DataFrame":
        facts = self.facts
        return statistics.compare_pairs(self.scores, facts.overlap, self.margin, facts.level)

    @functools.cached_property
    def unbeaten(self) -> list[str]:
        losers = {loser for _, loser in statistics.victories(self.pairs)}
        return [arm for arm in self.facts.arms if arm not in losers]

    @property
    def winner(self) -> str | None:
        wins = [winner for winner, _ in statistics.victories(self.pairs)]
        arms = self.facts.arms
        return next((arm for arm in arms if wins.count(arm) == len(arms) - 1), None)

    @functools.cached_property
    def summary(self) -> "pd.DataFrame":
        facts, scores = self.facts, self.scores.to_numpy()
        critical = statistics.t_quantile((1 + facts.level) / 2, len(scores))
        mean, error = scores.mean(axis=0), statistics.standard_error(scores, facts.overlap)
        usual = [np.bincount(places).argmax() for places in self.chosen]
        at_edge = np.isin(self.chosen, [0, len(facts.rates) - 1]) & (len(facts.rates) > 1)
        columns = {
            "initializer": facts.arms,
            "score": mean,
            "low": np.maximum(mean - critical * error, self.metric.lowest),
            "high": mean + critical * error,
            "unbeaten": np.isin(facts.arms, self.unbeaten),
            "learning_rate": self._rates[usual],
            "rate_at_edge": at_edge.mean(axis=1),
            "best_epoch": np.median(self.tuned("best_epoch"), axis=(1, 2)),
            "runs": self.tuned("status")[0].size,
            "diverged": (self.tuned("status") == "diverged").sum(axis=(1, 2)),
        }
        if facts.goal is not None:
            columns |= {name: self.tuned(name).mean(axis=(1, 2)) for name in ("reached", EPOCHS)}
        return pd.DataFrame(columns)

    @property
    def trials(self) -> "pd.DataFrame":
        facts, values = self.facts, self.values
        arm, rate, replicate, seed = np.indices(values["status"].shape).reshape(4, -1)
        split, seed = (replicate, seed) if facts.replicate == "split" else (seed, replicate)
        columns = {
            "initializer": np.array(facts.arms, object)[arm],
            "split": split,
            "seed": seed,
            "learning_rate": self._rates[rate],
            "chosen": self.chosen[arm, replicate] == rate,
            "score": values[facts.metric].ravel(),
        }
        names = [*facts.metrics, "loss", "validation_loss", "status", "epochs", "best_epoch"]
        columns |= {name: values[name].ravel() for name in [*names, "reached"] if name in values}
        return pd.DataFrame(columns | {"diverged": columns["status"] == "diverged"})

    @property
    def ladder(self) -> tuple[np.ndarray, np.ndarray]:
        """The scales of the arms that have one, from the smallest, and those arms' places."""
        scaled = sorted((s, i) for i, s in enumerate(self.facts.scales) if s is not None)
        if len(scaled) < 2:
            raise ValueError("These arms are not one family at several scales. Use sweep_scale.")
        return np.array([s for s, _ in scaled]), np.array([i for _, i in scaled])

    @property
    def best_scale(self) -> dict[str, float | bool]:
        scales, arms = self.ladder
        scores = self.scores.to_numpy()[:, arms]
        kept = statistics.could_be_best(scores, self.facts.overlap, self.facts.level)
        return {
            "scale": scales[scores.mean(axis=0).argmin()],
            "low": scales[kept][0],
            "high": scales[kept][-1],
            "at_edge": bool(kept[0] or kept[-1]),
        }

    @property
    def _rates(self) -> np.ndarray:
        return np.array(self.facts.rates or [np.nan])


def labelled(parts: list[tuple[dict[str, str], "pd.DataFrame"]]) -> "pd.DataFrame":
    """The frames one below another, each with its labels as the first columns."""
    frames = [pd.DataFrame(labels, index=frame.index).join(frame) for labels, frame in parts]
    return pd.concat(frames, ignore_index=True)


def across_datasets(analyses: list[Analysis]) -> tuple["pd.DataFrame", "pd.DataFrame"]:
    """The ranks and the pairs over the data sets, for each network and trainer."""
    rows: dict[tuple[tuple[str, str], ...], list[pd.Series]] = {}
    for each in analyses:
        others = tuple(item for item in each.facts.labels.items() if item[0] != "dataset")
        # Wilcoxon's test ranks the differences, so no data set's unit may weigh in.
        rows.setdefault(others, []).append(each.scores.mean() / (abs(each.baseline) or 1))
    results = [
        (dict(labels), statistics.compare_across(pd.DataFrame(scores), analyses[0].facts.level))
        for labels, scores in rows.items()
        if len(scores) > 1
    ]
    if not results:
        raise ValueError("This takes several data sets. Pass a dict of them in place of x and y.")
    ranks = labelled([(labels, ranks) for labels, (ranks, _) in results])
    return ranks, labelled([(labels, pairs) for labels, (_, pairs) in results])
