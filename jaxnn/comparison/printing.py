"""The printed report: the answer first, then how it was reached, then what to beware of."""

import html
import textwrap
from typing import TYPE_CHECKING, TypeAlias

from jaxnn.comparison import prose, tables
from jaxnn.comparison.analysis import Analysis

if TYPE_CHECKING:
    import pandas as pd

Section: TypeAlias = "list[str] | pd.DataFrame"
"""A paragraph, as its lines, or a table."""

_MOST_PAIRS = 15


def one_setting(analysis: Analysis) -> list[Section]:
    """The whole account of one setting."""
    name, pairs = prose.setting_name(analysis), len(analysis.pairs)
    headline = f"{name}: " * bool(name) + prose.conclusion(analysis)
    sections: list[Section] = [[headline], prose.method(analysis), tables.summary_table(analysis)]
    if pairs <= _MOST_PAIRS and not analysis.design.swept:
        sections.append(["Paired differences, first - second. The intervals hold all at once."])
        sections.append(tables.pairs_table(analysis))
    else:
        sections.append([f"report.pairs has the verdicts on the {pairs} pairs."])
    return sections + _notes(prose.notes(analysis))


def several_settings(
    analyses: list[Analysis], across: tuple["pd.DataFrame", "pd.DataFrame"] | None, complete: bool
) -> list[Section]:
    """An overview, with the ranks and pairs `across` the data sets if there are several."""
    sections: list[Section] = [
        [f"{len(analyses)} settings. Lower is better, and * marks the unbeaten in each row."],
        tables.overview_table(analyses),
        [prose.one_line(each) for each in analyses],
    ]
    notes = [] if complete else ["The study is unfinished."]
    for each in analyses:
        notes += [f"{prose.setting_name(each)}: {note}" for note in prose.notes(each, brief=True)]
    if across is not None:
        ranks, pairs = across
        decided = tables.plain_table(pairs[pairs["verdict"] != "inconclusive"])
        sections += [["Across the data sets (rank 1 is best):"], tables.ranks_table(ranks)]
        sections.append(decided if len(decided) else ["No pair was shown to differ across them."])
        notes += prose.across_notes(ranks, analyses[0].design.level)
    return sections + _notes(notes)


def as_text(sections: list[Section]) -> str:
    """For a terminal."""

    def paragraph(lines: list[str]) -> str:
        return "\n".join(textwrap.fill(line, 100, subsequent_indent="  ") for line in lines)

    return "\n\n".join(paragraph(s) if isinstance(s, list) else tables.as_text(s) for s in sections)


def as_html(sections: list[Section]) -> str:
    """For a notebook."""

    def paragraph(lines: list[str]) -> str:
        return f"<p>{'<br>'.join(map(html.escape, lines))}</p>"

    return "\n".join(paragraph(s) if isinstance(s, list) else tables.as_html(s) for s in sections)


def _notes(notes: list[str]) -> list[Section]:
    return [[f"Note: {note}" for note in notes]] if notes else []
