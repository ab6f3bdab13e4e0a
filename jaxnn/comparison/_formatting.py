"""A report as it is read: rounded tables and sentences, as text, Markdown, LaTeX or HTML."""

import html
import math
import re
import textwrap
from typing import TypeAlias

import numpy as np

from jaxnn import _pandas as pd
from jaxnn.comparison import _prose as prose
from jaxnn.comparison._analysis import Analysis
from jaxnn.comparison._facts import EPOCHS

Section: TypeAlias = "list[str] | pd.DataFrame"
"""A paragraph, as its lines, or a table."""

_MOST_PAIRS = 15


def one_setting(analysis: Analysis) -> list[Section]:
    """The answer first, then how it was reached, then what to beware of."""
    name, pairs = prose.setting_name(analysis), len(analysis.pairs)
    headline = f"{name}: " * bool(name) + prose.conclusion(analysis)
    sections: list[Section] = [[headline], prose.method(analysis), summary_table(analysis)]
    if pairs <= _MOST_PAIRS and not analysis.facts.swept:
        sections.append(["Paired differences, first - second. The intervals hold all at once."])
        sections.append(pairs_table(analysis))
    else:
        sections.append([f"report.pairs has the verdicts on the {pairs} pairs."])
    return sections + _notes(prose.notes(analysis))


def several_settings(
    analyses: list[Analysis], across: tuple["pd.DataFrame", "pd.DataFrame"] | None, complete: bool
) -> list[Section]:
    """An overview, with the ranks and pairs `across` the data sets if there are several."""
    sections: list[Section] = [
        [f"{len(analyses)} settings. Lower is better, and * marks the unbeaten in each row."],
        overview_table(analyses),
        [prose.one_line(each) for each in analyses],
    ]
    notes = [] if complete else ["The study is unfinished."]
    for each in analyses:
        notes += [f"{prose.setting_name(each)}: {note}" for note in prose.notes(each, brief=True)]
    if across is not None:
        ranks, pairs = across
        decided = plain_table(pairs[pairs["verdict"] != "inconclusive"])
        sections += [["Across the data sets (rank 1 is best):"], ranks_table(ranks)]
        sections.append(decided if len(decided) else ["No pair was shown to differ across them."])
        notes += prose.across_notes(ranks, analyses[0].facts.level)
    return sections + _notes(notes)


def summary_table(analysis: Analysis, heading: str | None = None) -> "pd.DataFrame":
    """A row for each arm."""
    facts, summary, unit = analysis.facts, analysis.summary, analysis.metric.unit
    mean, low, high = (_rounded(analysis, summary[name]) for name in ("score", "low", "high"))
    table: dict[str, object] = {"initializer": facts.arms}
    if heading:
        table["metric"] = prose.score_name(analysis)
    table[heading or prose.score_name(analysis)] = [text + unit for text in mean]
    table[f"{100 * facts.level:g}% interval"] = _intervals(low, high)
    if facts.goal is not None:
        table["reached goal"] = summary["reached"].map("{:.0%}".format)
        if facts.metric != EPOCHS:
            table["epochs to goal"] = summary[EPOCHS].map("{:.1f}".format)
    if facts.rates:
        table["rate"] = summary["learning_rate"].map("{:g}".format)
    table["diverged"] = [f"{row.diverged}/{row.runs}" for row in summary.itertuples()]
    standing = dict.fromkeys(analysis.unbeaten, "unbeaten") | {analysis.winner: "winner"}
    table["standing"] = [standing.get(arm, "beaten") for arm in facts.arms]
    return pd.DataFrame(table)


def pairs_table(analysis: Analysis) -> "pd.DataFrame":
    """A row for each pair."""
    pairs, unit = analysis.pairs, analysis.metric.difference_unit
    mean, low, high = (_rounded(analysis, pairs[n], "+") for n in ("difference", "low", "high"))
    verdicts = [
        f"inconclusive (could see {size})" if verdict == "inconclusive" else verdict
        for verdict, size in zip(
            pairs["verdict"], _rounded(analysis, pairs["detectable"]), strict=True
        )
    ]
    columns = {
        "difference": [f"{text} {unit}".strip() for text in mean],
        f"{100 * analysis.facts.level:g}% interval": _intervals(low, high),
        "first is": verdicts,
    }
    return pairs[["first", "second"]].assign(**columns)


def overview_table(analyses: list[Analysis]) -> "pd.DataFrame":
    """A row for each setting and a column for each arm. A star marks the unbeaten."""
    rows = []
    for analysis in analyses:
        scores = _rounded(analysis, analysis.summary["score"])
        cells = [
            score + analysis.metric.unit + ("*" if unbeaten else " ")
            for score, unbeaten in zip(scores, analysis.summary["unbeaten"], strict=True)
        ]
        rows.append([prose.setting_name(analysis), prose.score_name(analysis), *cells])
    return pd.DataFrame(rows, columns=["setting", "metric", *analyses[0].facts.arms])


def ranks_table(ranks: "pd.DataFrame") -> "pd.DataFrame":
    """A row for each network and trainer, and a column for each arm's mean rank."""
    arms = list(ranks["initializer"].unique())
    heads = ranks.iloc[:: len(arms)].drop(columns=["initializer", "mean_rank"]).dropna(axis=1)
    cells = ranks["mean_rank"].map("{:.2f}".format).to_numpy().reshape(-1, len(arms))
    return pd.concat([plain_table(heads), pd.DataFrame(cells, heads.index, arms)], axis=1)


def plain_table(frame: "pd.DataFrame") -> "pd.DataFrame":
    """Any frame, with three significant digits."""
    cells = frame.map(lambda value: f"{value:.3g}" if isinstance(value, float) else str(value))
    return cells.rename(columns=lambda name: name.replace("_", " "))


def as_text(section: Section) -> str:
    """A wrapped paragraph, or aligned columns."""
    if isinstance(section, list):
        return "\n".join(textwrap.fill(line, 100, subsequent_indent="  ") for line in section)
    text = section.to_markdown(index=False, tablefmt="simple", disable_numparse=True)
    return "\n".join(line.rstrip() for line in text.splitlines())


def as_markdown(table: "pd.DataFrame") -> str:
    """A pipe table."""

    def escape(text: str) -> str:
        return re.sub(r"([\\|*_`\[\]<>$&~])", r"\\\1", " ".join(text.split()))

    escaped = table.map(escape).rename(columns=escape)
    return str(escaped.to_markdown(index=False, disable_numparse=True))


def as_latex(table: "pd.DataFrame") -> str:
    """A tabular for the booktabs package."""

    def finish(text: str) -> str:
        # After the end of a row, a bracket or a star would be read as its option.
        return re.sub(r"^[\[*]", r"{\g<0>}", re.sub(r"[<>|]", r"$\g<0>$", text))

    style = table.style.hide(axis="index").format(finish, escape="latex")
    return str(style.format_index(finish, escape="latex", axis="columns").to_latex(hrules=True))


def as_html(section: Section) -> str:
    """A paragraph element, or a table element."""
    if isinstance(section, list):
        return f"<p>{'<br>'.join(map(html.escape, section))}</p>"
    return str(section.to_html(index=False, border=0, escape=True, justify="right"))


def _notes(notes: list[str]) -> list[Section]:
    return [[f"Note: {note}" for note in notes]] if notes else []


def _rounded(analysis: Analysis, values: "pd.Series", sign: str = "") -> list[str]:
    """Equally many decimals throughout a setting: three digits of its best score."""
    factor = analysis.metric.factor
    size = factor * max(abs(analysis.summary["score"]).min(), analysis.margin / 10) or 1
    decimals = max(0, 2 - math.floor(math.log10(size)))
    if analysis.metric.unit or analysis.facts.metric == EPOCHS:
        decimals = 1 if analysis.facts.metric == EPOCHS else 2
    return [f"{value * factor:{sign}z.{decimals}f}" for value in np.asarray(values)]


def _intervals(low: list[str], high: list[str]) -> list[str]:
    return [f"{a} to {b}" for a, b in zip(low, high, strict=True)]
