"""What a study returns."""

import dataclasses
import functools
import itertools
import os
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any

from jaxnn import _pandas as pd
from jaxnn._checks import choose, positive_number
from jaxnn._data.splits import Split
from jaxnn.comparison import _formatting as formatting
from jaxnn.comparison._analysis import Analysis, across_datasets, labelled
from jaxnn.comparison._facts import Facts, Measurements, RunSet, all_run_sets
from jaxnn.comparison._fingerprint import fingerprint
from jaxnn.comparison._folder import Folder
from jaxnn.comparison._prose import conclusion
from jaxnn.comparison._running import Study
from jaxnn.comparison._statistics import check_level
from jaxnn.training.engine import Engine
from jaxnn.training.results import Run


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Report:
    """The result of a study. Print it, or read its frames.

    A *setting* is one data set, network and trainer. Where the study has several, the frames
    start with the columns "dataset", "network" or "trainer". In every score, lower is better.
    """

    _facts: list[Facts]
    _done: dict[RunSet, Measurements]
    _origin: Study | dict[str, str]  # A loaded study has only its fingerprint.
    _selected: tuple[tuple[str, str], ...] = ()

    @functools.cached_property
    def trials(self) -> "pd.DataFrame":
        """A row for every run at every learning rate. "chosen" marks the tuned rate."""
        return self._stacked(lambda analysis: analysis.trials)

    @functools.cached_property
    def runs(self) -> "pd.DataFrame":
        """A row for each initializer, split and seed, at the tuned rate."""
        return self.trials.query("chosen").drop(columns="chosen").reset_index(drop=True)

    @functools.cached_property
    def summary(self) -> "pd.DataFrame":
        """A row for each initializer: its mean "score" with an interval, and how training went."""
        return self._stacked(lambda analysis: analysis.summary)

    @functools.cached_property
    def pairs(self) -> "pd.DataFrame":
        """A row for each pair: the "difference" first - second, its interval, and the "verdict".

        The verdict on the first is "better", "worse", "equivalent" or "inconclusive". Within a
        setting, the intervals hold all at once.
        """
        return self._stacked(lambda analysis: analysis.pairs)

    @property
    def best_scale(self) -> "pd.DataFrame":
        """For each setting, the "scale" that scored best, and the interval for the truly best."""
        return self._stacked(lambda analysis: pd.DataFrame([analysis.best_scale]))

    @property
    def ranks(self) -> "pd.DataFrame":
        """Each initializer's mean rank over the data sets, with Friedman's p-value."""
        return self._across[0]

    @property
    def across(self) -> "pd.DataFrame":
        """The pairs over the data sets: wins, losses, and Wilcoxon's test corrected by Holm."""
        return self._across[1]

    @property
    def winner(self) -> str | None:
        """The initializer that beats every other, in every setting; None if there is none."""
        winners = {analysis.winner for analysis in self.analyses}
        return winners.pop() if len(winners) == 1 else None

    @property
    def unbeaten(self) -> list[str]:
        """The initializers that no other beats, in any setting."""
        arms = self._facts[0].arms
        return [arm for arm in arms if all(arm in each.unbeaten for each in self.analyses)]

    @property
    def conclusion(self) -> str:
        """The answer, in a sentence."""
        return conclusion(self.only())

    @property
    def metric(self) -> str:
        """The score that decides."""
        return self.only().facts.metric

    @property
    def margin(self) -> float:
        """The largest difference that counts as none, in the score's units."""
        return self.only().margin

    @property
    def splits(self) -> list[Split]:
        """The positions of each split's `train`, `validation` and `test` rows."""
        return self._study().settings[self.only().index].splits.each

    @property
    def complete(self) -> bool:
        """False if the study was stopped before its end."""
        return len(self._done) == len(all_run_sets(self._facts))

    @property
    def engines(self) -> list[Engine]:
        """Whether lanes or XLA ran the training, and why. Runs read from a folder do not tell."""
        return sorted(self._origin.engines) if isinstance(self._origin, Study) else []

    @functools.cached_property
    def analyses(self) -> list[Analysis]:
        """The analysis of each setting, for the figures."""
        found = []
        for index, facts in enumerate(self._facts):
            finished = list(itertools.takewhile(self._done.__contains__, facts.run_sets(index)))
            if finished and set(self._selected) <= facts.labels.items():
                found.append(Analysis(index, facts, [self._done[each] for each in finished]))
        if not found:
            raise ValueError("No split of this study has finished. Run it again to go on.")
        return found

    def only(self) -> Analysis:
        """The analysis of a report with one setting."""
        if len(self.analyses) > 1:
            example = ", ".join(f"{k}={v!r}" for k, v in self.analyses[0].facts.labels.items())
            raise ValueError(
                f"This report has {len(self.analyses)} settings. Use report.select({example})."
            )
        return self.analyses[0]

    def select(self, **labels: str) -> "Report":
        """The part with this `dataset`, `network` or `trainer`."""
        for factor, name in labels.items():
            choose("factor of this study", factor, self._facts[0].labels)
            choose(factor, name, {a.facts.labels[factor]: None for a in self.analyses})
        return dataclasses.replace(self, _selected=(*self._selected, *labels.items()))

    def analyze(
        self, *, metric: str | None = None, margin: float | None = None, level: float | None = None
    ) -> "Report":
        """The same runs, judged by another metric, margin or level. Nothing is trained."""
        all_facts = list(self._facts)
        for analysis in self.analyses:
            facts, changes = analysis.facts, dict[str, Any]()
            if metric not in (None, facts.metric):
                choose("metric for this study", metric, dict.fromkeys(facts.metrics))
                changes |= {"metric": metric, "margin": None}
            if margin is not None:
                changes["margin"] = positive_number("margin", margin, or_zero=True)
            if level is not None:
                changes["level"] = check_level(level)
            all_facts[analysis.index] = dataclasses.replace(facts, **changes)
        return dataclasses.replace(self, _facts=all_facts)

    def replay(self, row: int | Mapping[str, Any]) -> Run:
        """Train one run again, alone. It equals the study's up to rounding.

        Args:
            row: A row of `runs` or `trials`, or its index in `runs`.
        """
        if isinstance(row, Integral) and int(row) not in self.runs.index:
            raise IndexError(f"runs has the rows 0 to {len(self.runs) - 1}, got {row}.")
        run: Any = self.runs.loc[row] if isinstance(row, Integral) else row
        setting = self.select(**{factor: run[factor] for factor in self._facts[0].labels}).only()
        split, seed = int(run["split"]), int(run["seed"])
        run_set = RunSet(setting.index, split, range(seed, seed + 1))
        return self._study().replay(run_set, run["initializer"], run["learning_rate"])

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the whole study to a folder, for `jaxnn.load_study` or `checkpoint=`.

        The folder is a new one, or the study's own. It takes this metric, margin and level.
        """
        origin, target = self._origin, Folder(folder)
        target.claim(self._facts, fingerprint(origin) if isinstance(origin, Study) else origin)
        for run_set, measurements in self._done.items():
            target.write(run_set, measurements)

    def table(self, name: str = "summary") -> "pd.DataFrame":
        """A table rounded for reading: summary, pairs, overview, best_scale, ranks or across."""
        heading = "score" if len(self.analyses) > 1 else None
        makers: dict[str, Callable[[], pd.DataFrame]] = {
            "summary": lambda: self._stacked(lambda each: formatting.summary_table(each, heading)),
            "pairs": lambda: self._stacked(formatting.pairs_table),
            "overview": lambda: formatting.overview_table(self.analyses),
            "best_scale": lambda: formatting.plain_table(self.best_scale),
            "ranks": lambda: formatting.ranks_table(self.ranks),
            "across": lambda: formatting.plain_table(self.across),
        }
        return choose("table", name, makers)().fillna("")

    def to_markdown(self, table: str = "summary") -> str:
        """A `table` in Markdown."""
        return formatting.as_markdown(self.table(table))

    def to_latex(self, table: str = "summary") -> str:
        """A `table` in LaTeX, for the booktabs package."""
        return formatting.as_latex(self.table(table))

    def to_html(self, table: str = "summary") -> str:
        """A `table` in HTML."""
        return formatting.as_html(self.table(table))

    def __repr__(self) -> str:
        return "\n\n".join(map(formatting.as_text, self._sections()))

    def _repr_html_(self) -> str:
        return "\n".join(map(formatting.as_html, self._sections()))

    def _sections(self) -> list[formatting.Section]:
        if len(self.analyses) == 1:
            return formatting.one_setting(self.only())
        several = len({each.facts.labels.get("dataset") for each in self.analyses}) > 1
        across = self._across if several and self.complete else None
        return formatting.several_settings(self.analyses, across, self.complete)

    def _stacked(self, frame_of: Callable[[Analysis], "pd.DataFrame"]) -> "pd.DataFrame":
        return labelled([(each.facts.labels, frame_of(each)) for each in self.analyses])

    def _study(self) -> Study:
        if not isinstance(self._origin, Study):
            raise ValueError(
                "A loaded study holds results, but no data or networks. Repeat the original call "
                "with checkpoint= set to its folder, which trains nothing again."
            )
        return self._origin

    @functools.cached_property
    def _across(self) -> tuple["pd.DataFrame", "pd.DataFrame"]:
        return across_datasets(self.analyses)
