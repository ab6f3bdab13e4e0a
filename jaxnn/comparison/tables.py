"""A report's tables, rounded for reading, and written out as text, Markdown, LaTeX or HTML."""

import math
import re
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxnn.comparison.analysis import Analysis
from jaxnn.comparison.metrics import EPOCHS
from jaxnn.comparison.prose import score_name, setting_name

if TYPE_CHECKING:
    import pandas as pd


def summary_table(analysis: Analysis, heading: str | None = None) -> "pd.DataFrame":
    """A row for each arm."""
    import pandas as pd

    design, summary, unit = analysis.design, analysis.summary, analysis.metric.unit
    mean, low, high = (_rounded(analysis, summary[name]) for name in ("score", "low", "high"))
    table: dict[str, Any] = {"initializer": design.arms}
    if heading:
        table["metric"] = score_name(analysis)
    table[heading or score_name(analysis)] = [text + unit for text in mean]
    table[f"{100 * design.level:g}% interval"] = _intervals(low, high)
    if design.goal is not None:
        table["reached goal"] = summary["reached"].map("{:.0%}".format)
        if design.metric != EPOCHS:
            table["epochs to goal"] = summary[EPOCHS].map("{:.1f}".format)
    if design.rates:
        table["rate"] = summary["learning_rate"].map("{:g}".format)
    table["diverged"] = [f"{row.diverged}/{row.runs}" for row in summary.itertuples()]
    table["standing"] = [_standing(analysis, arm) for arm in design.arms]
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
        f"{100 * analysis.design.level:g}% interval": _intervals(low, high),
        "first is": verdicts,
    }
    return pairs[["first", "second"]].assign(**columns)


def overview_table(analyses: list[Analysis]) -> "pd.DataFrame":
    """A row for each setting and a column for each arm. A star marks the unbeaten."""
    import pandas as pd

    rows = []
    for analysis in analyses:
        scores = _rounded(analysis, analysis.summary["score"])
        cells = [
            score + analysis.metric.unit + ("*" if unbeaten else " ")
            for score, unbeaten in zip(scores, analysis.summary["unbeaten"], strict=True)
        ]
        rows.append([setting_name(analysis), score_name(analysis), *cells])
    return pd.DataFrame(rows, columns=["setting", "metric", *analyses[0].design.arms])


def ranks_table(ranks: "pd.DataFrame") -> "pd.DataFrame":
    """A row for each network and trainer, and a column for each arm's mean rank."""
    import pandas as pd

    arms = list(ranks["initializer"].unique())
    heads = ranks.iloc[:: len(arms)].drop(columns=["initializer", "mean_rank"]).dropna(axis=1)
    cells = ranks["mean_rank"].map("{:.2f}".format).to_numpy().reshape(-1, len(arms))
    return pd.concat([plain_table(heads), pd.DataFrame(cells, heads.index, arms)], axis=1)


def plain_table(frame: "pd.DataFrame") -> "pd.DataFrame":
    """Any frame, with three significant digits."""
    cells = frame.map(lambda value: f"{value:.3g}" if isinstance(value, float) else str(value))
    return cells.rename(columns=lambda name: name.replace("_", " "))


def as_text(table: "pd.DataFrame") -> str:
    """Aligned columns."""
    text = table.to_markdown(index=False, tablefmt="simple", disable_numparse=True)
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


def as_html(table: "pd.DataFrame") -> str:
    """A table element."""
    return str(table.to_html(index=False, border=0, escape=True, justify="right"))


def _standing(analysis: Analysis, arm: str) -> str:
    if arm == analysis.winner:
        return "winner"
    return "unbeaten" if arm in analysis.unbeaten else "beaten"


def _rounded(analysis: Analysis, values: Any, sign: str = "") -> list[str]:
    """Equally many decimals throughout a setting: three digits of its best score."""
    factor = analysis.metric.factor
    size = factor * max(abs(analysis.summary["score"]).min(), analysis.margin / 10) or 1
    decimals = max(0, 2 - math.floor(math.log10(size)))
    if analysis.metric.unit or analysis.design.metric == EPOCHS:
        decimals = 1 if analysis.design.metric == EPOCHS else 2
    return [f"{value * factor:{sign}z.{decimals}f}" for value in np.asarray(values)]


def _intervals(low: list[str], high: list[str]) -> list[str]:
    return [f"{a} to {b}" for a, b in zip(low, high, strict=True)]
