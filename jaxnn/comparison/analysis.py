"""One setting's runs, analysed: the tuned rate, the scores, and the verdicts."""

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxnn.comparison import statistics
from jaxnn.comparison.metrics import EPOCHS, METRICS, Metric
from jaxnn.comparison.outcomes import Design, Outcome

if TYPE_CHECKING:
    import pandas as pd

_MARGIN_SHARE = 0.01  # Of the constant predictor's score.


@dataclass(frozen=True, eq=False)
class Analysis:
    """The analysis of one setting.

    Attributes:
        index: The setting's place in the study.
        values: The results by name, with the axes (arms, rates, replicates, seeds of each).
    """

    index: int
    design: Design
    values: Outcome

    @classmethod
    def of(cls, index: int, design: Design, outcomes: list[Outcome]) -> "Analysis":
        """From the first pieces of a setting, in order."""

        def joined(name: str) -> np.ndarray:
            parts = [outcome[name] for outcome in outcomes]
            if design.replicate == "split":
                return np.stack(parts, axis=2)
            return np.concatenate(parts, axis=2)[:, :, :, None]

        return cls(index, design, {name: joined(name) for name in outcomes[0]})

    @property
    def replicates(self) -> int:
        return self.values["status"].shape[2]

    @property
    def metric(self) -> Metric:
        return METRICS.get(self.design.metric) or Metric(self.design.metric.removeprefix("own_"))

    @property
    def baseline(self) -> float:
        """The constant predictor's score."""
        return float(self.values[f"constant_{self.design.metric}"].mean())

    @property
    def margin(self) -> float:
        default = float(f"{_MARGIN_SHARE * abs(self.baseline):.2g}")
        return default if self.design.margin is None else self.design.margin

    @functools.cached_property
    def chosen(self) -> np.ndarray:
        """The tuned rate's place in the grid, (arms, replicates). No test score has a say."""
        design = self.design
        if design.held_out and design.metric != EPOCHS:
            return self.values["validation_loss"].mean(axis=3).argmin(axis=1)

        # The scored runs would flatter the rate that they chose, so the other replicates choose.
        def elsewhere(name: str) -> np.ndarray:
            means = self.values[name].mean(axis=3, dtype=float)
            return means.sum(axis=2, keepdims=True) - means

        criteria = ["loss", EPOCHS] if design.metric == EPOCHS else ["loss"]
        return np.lexsort([elsewhere(name) for name in criteria], axis=1)[:, 0]

    def tuned(self, name: str) -> np.ndarray:
        """A result at the tuned rates: (arms, replicates, seeds of each, ...)."""
        arm, replicate = np.indices(self.chosen.shape)
        return self.values[name][arm, self.chosen, replicate]

    @functools.cached_property
    def scores(self) -> "pd.DataFrame":
        """The mean over the seeds, with a row for each replicate and a column for each arm."""
        import pandas as pd

        return pd.DataFrame(self.tuned(self.design.metric).mean(axis=2).T, columns=self.design.arms)

    @functools.cached_property
    def pairs(self) -> "pd.DataFrame":
        design = self.design
        return statistics.compare_pairs(self.scores, design.overlap, self.margin, design.level)

    @functools.cached_property
    def unbeaten(self) -> list[str]:
        losers = {loser for _, loser in statistics.victories(self.pairs)}
        return [arm for arm in self.design.arms if arm not in losers]

    @property
    def winner(self) -> str | None:
        wins = [winner for winner, _ in statistics.victories(self.pairs)]
        arms = self.design.arms
        return next((arm for arm in arms if wins.count(arm) == len(arms) - 1), None)

    @functools.cached_property
    def summary(self) -> "pd.DataFrame":
        import pandas as pd

        design, scores = self.design, self.scores.to_numpy()
        critical = statistics.t_quantile((1 + design.level) / 2, len(scores))
        mean, error = scores.mean(axis=0), statistics.standard_error(scores, design.overlap)
        usual = [np.bincount(places).argmax() for places in self.chosen]
        at_edge = np.isin(self.chosen, [0, len(design.rates) - 1]) & (len(design.rates) > 1)
        columns = {
            "initializer": design.arms,
            "score": mean,
            "low": np.maximum(mean - critical * error, self.metric.lowest),
            "high": mean + critical * error,
            "unbeaten": np.isin(design.arms, self.unbeaten),
            "learning_rate": self._rates[usual],
            "rate_at_edge": at_edge.mean(axis=1),
            "best_epoch": np.median(self.tuned("best_epoch"), axis=(1, 2)),
            "runs": self.tuned("status")[0].size,
            "diverged": (self.tuned("status") == "diverged").sum(axis=(1, 2)),
        }
        if design.goal is not None:
            columns |= {name: self.tuned(name).mean(axis=(1, 2)) for name in ("reached", EPOCHS)}
        return pd.DataFrame(columns)

    @property
    def trials(self) -> "pd.DataFrame":
        import pandas as pd

        design, values = self.design, self.values
        arm, rate, replicate, seed = np.indices(values["status"].shape).reshape(4, -1)
        split, seed = (replicate, seed) if design.replicate == "split" else (seed, replicate)
        columns = {
            "initializer": np.array(design.arms, object)[arm],
            "split": split,
            "seed": seed,
            "learning_rate": self._rates[rate],
            "chosen": self.chosen[arm, replicate] == rate,
            "score": values[design.metric].ravel(),
        }
        names = [*design.metrics, "loss", "validation_loss", "status", "epochs", "best_epoch"]
        columns |= {name: values[name].ravel() for name in [*names, "reached"] if name in values}
        return pd.DataFrame(columns | {"diverged": columns["status"] == "diverged"})

    @property
    def ladder(self) -> tuple[np.ndarray, np.ndarray]:
        """The scales of the arms that have one, from the smallest, and those arms' places."""
        scaled = sorted((s, i) for i, s in enumerate(self.design.scales) if s is not None)
        if len(scaled) < 2:
            raise ValueError("These arms are not one family at several scales. Use sweep_scale.")
        return np.array([s for s, _ in scaled]), np.array([i for _, i in scaled])

    @property
    def best_scale(self) -> dict[str, Any]:
        scales, arms = self.ladder
        scores = self.scores.to_numpy()[:, arms]
        kept = statistics.could_be_best(scores, self.design.overlap, self.design.level)
        return {
            "scale": scales[scores.mean(axis=0).argmin()],
            "low": scales[kept][0],
            "high": scales[kept][-1],
            "at_edge": bool(kept[0] or kept[-1]),
        }

    @property
    def _rates(self) -> np.ndarray:
        return np.array(self.design.rates or [np.nan])
