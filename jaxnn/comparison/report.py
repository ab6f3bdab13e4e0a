"""What a study returns."""

import dataclasses
import functools
import itertools
import os
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any

from jaxnn._checks import choose, positive_number
from jaxnn.comparison import printing, prose, statistics, tables
from jaxnn.comparison.across import across_datasets, labelled
from jaxnn.comparison.analysis import Analysis
from jaxnn.comparison.fingerprint import fingerprint
from jaxnn.comparison.folder import Folder
from jaxnn.comparison.outcomes import Design, Outcome, Piece
from jaxnn.comparison.splits import Split
from jaxnn.comparison.study import Study
from jaxnn.training.results import Run

if TYPE_CHECKING:
    import pandas as pd


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Report:
    """The result of a study. Print it, or read its frames.

    A *setting* is one data set, network and trainer. Where the study has several, the frames
    start with the columns "dataset", "network" or "trainer". In every score, lower is better.
    """

    _designs: list[Design]
    _outcomes: dict[Piece, Outcome]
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
        import pandas as pd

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
        arms = self._designs[0].arms
        return [arm for arm in arms if all(arm in each.unbeaten for each in self.analyses)]

    @property
    def conclusion(self) -> str:
        """The answer, in a sentence."""
        return prose.conclusion(self.only())

    @property
    def metric(self) -> str:
        """The score that decides."""
        return self.only().design.metric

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
        return len(self._outcomes) == sum(d.splits * len(d.piece_starts) for d in self._designs)

    @functools.cached_property
    def analyses(self) -> list[Analysis]:
        """The analysis of each setting, for the figures."""
        done: dict[int, list[Outcome]] = {}
        for index, design in enumerate(self._designs):
            for piece in itertools.takewhile(self._outcomes.__contains__, design.pieces(index)):
                done.setdefault(index, []).append(self._outcomes[piece])
        wanted = [i for i in done if set(self._selected) <= self._designs[i].labels.items()]
        if not wanted:
            raise ValueError("No split of this study has finished. Run it again to go on.")
        return [Analysis.of(index, self._designs[index], done[index]) for index in wanted]

    def only(self) -> Analysis:
        """The analysis of a report with one setting."""
        if len(self.analyses) > 1:
            example = ", ".join(f"{k}={v!r}" for k, v in self.analyses[0].design.labels.items())
            raise ValueError(
                f"This report has {len(self.analyses)} settings. Use report.select({example})."
            )
        return self.analyses[0]

    def select(self, **labels: str) -> "Report":
        """The part with this `dataset`, `network` or `trainer`."""
        for factor, name in labels.items():
            choose("factor of this study", factor, self._designs[0].labels)
            choose(factor, name, {a.design.labels[factor]: None for a in self.analyses})
        return dataclasses.replace(self, _selected=(*self._selected, *labels.items()))

    def analyze(
        self, *, metric: str | None = None, margin: float | None = None, level: float | None = None
    ) -> "Report":
        """The same runs, judged by another metric, margin or level. Nothing is trained."""
        designs = list(self._designs)
        for analysis in self.analyses:
            design, changes = analysis.design, dict[str, Any]()
            if metric not in (None, design.metric):
                choose("metric for this study", metric, dict.fromkeys(design.metrics))
                changes |= {"metric": metric, "margin": None}
            if margin is not None:
                changes["margin"] = positive_number("margin", margin, or_zero=True)
            if level is not None:
                changes["level"] = statistics.check_level(level)
            designs[analysis.index] = dataclasses.replace(design, **changes)
        return dataclasses.replace(self, _designs=designs)

    def replay(self, row: int | Mapping[str, Any]) -> Run:
        """Train one run again, alone. It equals the study's up to rounding.

        Args:
            row: A row of `runs` or `trials`, or its index in `runs`.
        """
        if isinstance(row, Integral) and int(row) not in self.runs.index:
            raise IndexError(f"runs has the rows 0 to {len(self.runs) - 1}, got {row}.")
        run: Any = self.runs.loc[row] if isinstance(row, Integral) else row
        setting = self.select(**{factor: run[factor] for factor in self._designs[0].labels}).only()
        where = int(run["split"]), run["initializer"], run["learning_rate"], int(run["seed"])
        return self._study().replay(setting.index, *where)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the whole study to a folder, for `jaxnn.load_study` or `checkpoint=`.

        The folder is a new one, or the study's own. It takes this metric, margin and level.
        """
        origin, target = self._origin, Folder(folder)
        target.claim(self._designs, fingerprint(origin) if isinstance(origin, Study) else origin)
        for piece, outcome in self._outcomes.items():
            target.write(piece, outcome)

    def table(self, name: str = "summary") -> "pd.DataFrame":
        """A table rounded for reading: summary, pairs, overview, best_scale, ranks or across."""
        heading = "score" if len(self.analyses) > 1 else None
        makers: dict[str, Callable[[], pd.DataFrame]] = {
            "summary": lambda: self._stacked(lambda each: tables.summary_table(each, heading)),
            "pairs": lambda: self._stacked(tables.pairs_table),
            "overview": lambda: tables.overview_table(self.analyses),
            "best_scale": lambda: tables.plain_table(self.best_scale),
            "ranks": lambda: tables.ranks_table(self.ranks),
            "across": lambda: tables.plain_table(self.across),
        }
        return choose("table", name, makers)().fillna("")

    def to_markdown(self, table: str = "summary") -> str:
        """A `table` in Markdown."""
        return tables.as_markdown(self.table(table))

    def to_latex(self, table: str = "summary") -> str:
        """A `table` in LaTeX, for the booktabs package."""
        return tables.as_latex(self.table(table))

    def to_html(self, table: str = "summary") -> str:
        """A `table` in HTML."""
        return tables.as_html(self.table(table))

    def __repr__(self) -> str:
        return printing.as_text(self._sections())

    def _repr_html_(self) -> str:
        return printing.as_html(self._sections())

    def _sections(self) -> list[printing.Section]:
        if len(self.analyses) == 1:
            return printing.one_setting(self.only())
        several = len({each.design.labels.get("dataset") for each in self.analyses}) > 1
        across = self._across if several and self.complete else None
        return printing.several_settings(self.analyses, across, self.complete)

    def _stacked(self, frame_of: Callable[[Analysis], "pd.DataFrame"]) -> "pd.DataFrame":
        return labelled([(each.design.labels, frame_of(each)) for each in self.analyses])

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
