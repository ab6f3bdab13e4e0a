"""Results over several settings."""

from typing import TYPE_CHECKING, Any

from jaxnn.comparison.analysis import Analysis
from jaxnn.comparison.statistics import compare_across

if TYPE_CHECKING:
    import pandas as pd


def labelled(parts: list[tuple[dict[str, str], "pd.DataFrame"]]) -> "pd.DataFrame":
    """The frames one below another, each with its labels as the first columns."""
    import pandas as pd

    frames = [pd.DataFrame(labels, index=frame.index).join(frame) for labels, frame in parts]
    return pd.concat(frames, ignore_index=True)


def across_datasets(analyses: list[Analysis]) -> tuple["pd.DataFrame", "pd.DataFrame"]:
    """The ranks and the pairs over the data sets, for each network and trainer."""
    import pandas as pd

    rows: dict[Any, list[Any]] = {}
    for each in analyses:
        others = tuple(item for item in each.design.labels.items() if item[0] != "dataset")
        # Wilcoxon's test ranks the differences, so no data set's unit may weigh in.
        rows.setdefault(others, []).append(each.scores.mean() / (abs(each.baseline) or 1))
    results = [
        (dict(labels), compare_across(pd.DataFrame(scores), analyses[0].design.level))
        for labels, scores in rows.items()
        if len(scores) > 1
    ]
    if not results:
        raise ValueError("This takes several data sets. Pass a dict of them in place of x and y.")
    ranks = labelled([(labels, ranks) for labels, (ranks, _) in results])
    return ranks, labelled([(labels, pairs) for labels, (_, pairs) in results])
