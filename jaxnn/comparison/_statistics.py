"""The statistics, on plain tables of scores: a row for each replicate, a column for each arm."""

import itertools

import numpy as np

from jaxnn import _pandas as pd
from jaxnn._checks import real_number

POWER = 0.8
_MOST_EXACT = 50


def check_level(level: float) -> float:
    """`level` as a confidence level."""
    if not 0.5 <= real_number("level", level) < 1:
        raise ValueError(f"level must be at least 0.5 and under 1, such as 0.95, got {level!r}.")
    return float(level)


def standard_error(values: np.ndarray, overlap: float) -> np.ndarray:
    """Of the mean of J replicates: s·√(1/J + n_test/(n - n_test)) (Nadeau and Bengio 2003).

    `overlap` is the second term, which allows for the rows that the splits share.
    """
    if len(values) < 2:
        return np.full(values.shape[1:], np.inf)
    return values.std(axis=0, ddof=1) * np.sqrt(1 / len(values) + overlap)


def t_quantile(probability: float, replicates: int) -> float:
    """Student's t on J - 1 degrees of freedom."""
    from scipy.special import stdtrit

    return float(stdtrit(max(1, replicates - 1), probability))


def compare_pairs(
    scores: "pd.DataFrame", overlap: float, margin: float, level: float
) -> "pd.DataFrame":
    """Each pair's mean difference, first - second, with Bonferroni's simultaneous intervals.

    "detectable" is the true difference whose interval would exclude 0 in 80% of such studies.
    """
    from scipy.special import stdtr

    first, second = np.triu_indices(scores.shape[1], 1)
    values, count = scores.to_numpy(), len(scores)
    differences = values[:, first] - values[:, second]
    mean, error = differences.mean(axis=0), standard_error(differences, overlap)
    critical = t_quantile(1 - (1 - level) / (2 * len(first)), count)
    low, high = mean - critical * error, mean + critical * error
    t = np.divide(abs(mean), error, out=np.where(mean == 0, 0, np.inf), where=error > 0)
    rules = {
        "equivalent": (low >= -margin) & (high <= margin),
        "better": high < 0,
        "worse": low > 0,
    }
    return pd.DataFrame(
        {
            "first": scores.columns[first],
            "second": scores.columns[second],
            "difference": mean,
            "low": low,
            "high": high,
            "verdict": np.select(list(rules.values()), list(rules), "inconclusive"),
            "detectable": (critical + t_quantile(POWER, count)) * error,
            "wins": (differences < 0).sum(axis=0),
            "losses": (differences > 0).sum(axis=0),
            "standard_error": error,
            "p_value": np.minimum(1, 2 * len(first) * stdtr(max(1, count - 1), -t)),
        }
    )


def victories(pairs: "pd.DataFrame") -> list[tuple[str, str]]:
    """(winner, loser) for each pair that was decided."""
    rows = zip(pairs["first"], pairs["second"], pairs["verdict"], strict=True)
    return [(a, b) if v == "better" else (b, a) for a, b, v in rows if v in ("better", "worse")]


def could_be_best(scores: np.ndarray, overlap: float, level: float) -> np.ndarray:
    """A confidence set for the best arm: those that no other arm is shown to undercut.

    The best arm is left out only if one of its k - 1 one-sided tests errs, so each gets a
    share (1 - level)/(k - 1).
    """
    differences = scores[:, :, None] - scores[:, None, :]
    critical = t_quantile(1 - (1 - level) / (scores.shape[1] - 1), len(scores))
    lowest = differences.mean(axis=0) - critical * standard_error(differences, overlap)
    return ~(lowest > 0).any(axis=1)


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's correction: the i-th smallest of m is multiplied by m - i + 1, keeping the order."""
    order = np.argsort(p_values)
    stepped = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(1, stepped)[np.argsort(order)]


def wilcoxon(differences: np.ndarray) -> tuple[float, float]:
    """The sum of the signed ranks, and its two-sided p-value.

    Zeros are dropped, and equal sizes share their mean rank. The p-value counts all 2ⁿ choices of
    signs, or past 50 differences is the normal one. SciPy's choice between those varies by version.
    """
    from scipy import stats

    nonzero = differences[differences != 0]
    ranks = stats.rankdata(abs(nonzero))
    total = float(np.sign(nonzero) @ ranks)
    if len(ranks) > _MOST_EXACT:
        return total, float(2 * stats.norm.sf(abs(total) / np.linalg.norm(ranks)))
    # chances[k] is the chance that the positive ranks add up to k/2.
    chances = np.ones(1)
    for doubled in np.rint(2 * ranks).astype(int):
        chances = (np.pad(chances, (0, doubled)) + np.pad(chances, (doubled, 0))) / 2
    totals = np.arange(len(chances)) - ranks.sum()
    return total, float(chances[abs(totals) >= abs(total)].sum())


def compare_across(scores: "pd.DataFrame", level: float) -> tuple["pd.DataFrame", "pd.DataFrame"]:
    """Friedman's test and then pairwise Wilcoxon tests, on a row for each data set.

    Returns:
        Each arm's mean rank, with Friedman's p-value; and the pairs. Two arms need no such test.
    """
    from scipy import stats

    names = list(itertools.combinations(scores.columns, 2))
    differences = [(scores[a] - scores[b]).to_numpy() for a, b in names]
    totals, uncorrected = np.array([wilcoxon(each) for each in differences]).T
    p_values = holm(uncorrected)
    friedman = np.nan
    if scores.shape[1] > 2:
        varies = np.any(differences)
        friedman = stats.friedmanchisquare(*scores.to_numpy().T).pvalue if varies else 1.0
    decided = (p_values <= 1 - level) & (not friedman > 1 - level)
    pairs = pd.DataFrame(names, columns=["first", "second"]).assign(
        wins=[int((each < 0).sum()) for each in differences],
        losses=[int((each > 0).sum()) for each in differences],
        p_value=p_values,
        verdict=np.where(decided, np.where(totals < 0, "better", "worse"), "inconclusive"),
    )
    ranks = scores.rank(axis=1).mean().rename_axis("initializer").reset_index(name="mean_rank")
    return ranks.assign(datasets=len(scores), friedman_p=friedman), pairs
