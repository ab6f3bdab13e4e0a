"""A report's sentences."""

import math

import numpy as np

from jaxnn import _pandas as pd
from jaxnn.comparison._analysis import Analysis
from jaxnn.comparison._facts import EPOCHS

_OFTEN = 0.25


def listing(names: list[str]) -> str:
    """a, b and c."""
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def setting_name(analysis: Analysis) -> str:
    """Its labels, such as "yacht, deep"."""
    return ", ".join(analysis.facts.labels.values())


def score_name(analysis: Analysis) -> str:
    """Such as "test error rate"."""
    on_test = analysis.facts.held_out and analysis.facts.metric != EPOCHS
    return "test " * on_test + analysis.metric.label


def amount(analysis: Analysis, difference: float) -> str:
    """A difference with its unit, such as "0.9 points"."""
    metric = analysis.metric
    size = float(f"{difference * metric.factor:.2g}")
    return f"{size:g} {metric.difference_unit.removesuffix('s' * (size == 1))}".strip()


def conclusion(analysis: Analysis) -> str:
    """The answer, in a sentence."""
    facts = analysis.facts
    if analysis.replicates < 2:
        return f"No verdict: that takes at least two {facts.replicate}s."
    if facts.swept:
        best = analysis.best_scale
        return (
            f"Best scale: {best['scale']:g} ({100 * facts.level:g}% interval {best['low']:g} to "
            f"{best['high']:g})."
        )
    if analysis.winner is not None:
        return f"Winner: {analysis.winner} beats every other initializer."
    alike, unbeaten = _equivalent_group(analysis), analysis.unbeaten
    within = f"are equivalent to within {amount(analysis, analysis.margin)}."
    if len(alike) == len(facts.arms):
        return f"No winner: all {within}"
    if len(unbeaten) == len(facts.arms):
        standing = "No winner: none was shown to beat another."
    else:
        standing = f"No winner. Unbeaten: {listing(unbeaten)}."
    group = "These" if alike == unbeaten else listing(alike)
    return standing + f" {group} {within}" * (len(alike) > 1)


def _equivalent_group(analysis: Analysis) -> list[str]:
    """Unbeaten arms that are all equivalent to one another, gathered from the best score down."""
    pairs = analysis.pairs.query("verdict == 'equivalent'")
    equivalent = set(map(frozenset, zip(pairs["first"], pairs["second"], strict=True)))
    group: list[str] = []
    for arm in analysis.scores[analysis.unbeaten].mean().sort_values(kind="stable").index:
        if all(frozenset([arm, member]) in equivalent for member in group):
            group.append(arm)
    return [arm for arm in analysis.facts.arms if arm in group]


def method(analysis: Analysis) -> list[str]:
    """What was done."""
    facts, about = analysis.facts, analysis.facts.about
    batches = "full batch" if facts.batch_size is None else f"batches of {facts.batch_size}"
    rates = ", ".join(f"{rate:g}" for rate in facts.rates)
    tuning = {0: "no rate to tune", 1: f"rate {rates}"}.get(
        len(facts.rates), f"rate tuned over {rates}"
    )
    stop = "best validation epoch kept" if facts.held_out else "last epoch kept"
    if facts.goal is not None:
        stop = f"goal: training loss {facts.goal:.3g}"
    baseline = float(f"{analysis.baseline * analysis.metric.factor:.3g}")
    return [
        f"Data: {about['data']}; {facts.splitting}, {facts.seeds} seeds"
        + (" each" if facts.splits > 1 else ""),
        f"Network: {about['network']}; loss {about['loss']}",
        f"Training: {about['trainer']}, {batches}, {tuning}",
        f"Budget: {facts.epochs} epochs, {stop}",
        f"Metric: {score_name(analysis)}, lower is better (a constant predictor: "
        f"{baseline:g}{analysis.metric.unit}); margin {amount(analysis, analysis.margin)}",
    ]


def one_line(analysis: Analysis) -> str:
    """The terms and the answer of one setting among several."""
    terms = f"{analysis.facts.epochs} epochs, margin {amount(analysis, analysis.margin)}"
    sizes = analysis.pairs.query("verdict == 'inconclusive'")["detectable"]
    if len(sizes) and analysis.replicates > 1:
        terms += f", could see {amount(analysis, sizes.max())}"
    return f"{setting_name(analysis)} ({terms}): {conclusion(analysis)}"


def notes(analysis: Analysis, brief: bool = False) -> list[str]:
    """What a reader should know before trusting the verdicts; if `brief`, only the gravest."""
    facts, summary = analysis.facts, analysis.summary
    found = []
    planned = facts.splits if facts.replicate == "split" else facts.seeds
    if analysis.replicates < planned:
        found.append(f"Unfinished: {analysis.replicates} of {planned} {facts.replicate}s are done.")
    if analysis.replicates > 1 and not (facts.swept or brief):
        found += _on_inconclusive_pairs(analysis)
    if facts.swept and analysis.best_scale["at_edge"]:
        found.append("The interval reaches an end of the scales tried, and may go on past it.")
    found += _on_the_grid(analysis, least=_OFTEN if brief else 0)
    if diverged := summary["diverged"].sum():
        found.append(
            f"{diverged} of {summary['runs'].sum()} runs diverged, and count as a constant "
            "predictor."
        )
    unsettled = np.mean(analysis.tuned("best_epoch") > 0.95 * facts.epochs)
    if facts.held_out and facts.goal is None and unsettled > 0.5:
        found.append(
            f"{unsettled:.0%} of the runs were still improving at the end, so the verdicts hold "
            "for this budget. Raise epochs to compare settled networks."
        )
    if facts.goal is not None and not summary["reached"].any():
        found.append("No run reached the goal. Raise goal or epochs.")
    if facts.metric != EPOCHS and summary["score"].min() >= analysis.baseline:
        found.append(
            "No initializer did better than a constant predictor. Check the training. If your own "
            "loss needs unscaled targets, pass standardize=False."
        )
    if "copies" in facts.about:
        found.append(facts.about["copies"])
    if facts.same_test_rows:
        found.append("The test rows hardly vary, so the verdicts hold for those rows only.")
    return found


def _on_the_grid(analysis: Analysis, least: float) -> list[str]:
    facts, found = analysis.facts, []
    edges = {"lowest": 0, "highest": len(facts.rates) - 1} if len(facts.rates) > 1 else {}
    for end, place in edges.items():
        at_edge = analysis.chosen == place
        shares = at_edge.mean(axis=1)
        if arms := [arm for arm, share in zip(facts.arms, shares, strict=True) if share > least]:
            who = "every initializer" if arms == facts.arms else listing(arms)
            found.append(
                f"The best rate was at the grid's edge, the {end} ({facts.rates[place]:g}), in "
                f"{at_edge[shares > least].sum()} of {at_edge[shares > least].size} tunings of "
                f"{who}." + " Widen learning_rates." * bool(shares.max() > _OFTEN)
            )
    return found


def _on_inconclusive_pairs(analysis: Analysis) -> list[str]:
    pairs, count = analysis.pairs.query("verdict == 'inconclusive'"), analysis.replicates
    if pairs.empty:
        return []
    found = [
        "Inconclusive does not mean equal. In those pairs, it takes a difference of up to "
        f"{amount(analysis, pairs['detectable'].max())} to be seen four times in five."
    ]
    losers = {*pairs["second"][pairs["wins"] == count], *pairs["first"][pairs["losses"] == count]}
    if losers and count >= 10:
        found.append(
            f"{listing(sorted(losers))} lost to another in all {count} "
            f"{analysis.facts.replicate}s, but by amounts too uneven for a verdict. Raise seeds."
        )
    return found


def across_notes(ranks: "pd.DataFrame", level: float) -> list[str]:
    """Why the tests across data sets may have decided nothing."""
    arms, datasets = ranks["initializer"].nunique(), ranks["datasets"].min()
    # The smallest p-value of Wilcoxon's test on n data sets is 2/2ⁿ.
    needed = math.ceil(math.log2(2 * math.comb(arms, 2) / (1 - level)))
    if datasets >= needed:
        return []
    return [
        f"Wilcoxon's test with Holm's correction needs {needed} data sets to separate any two of "
        f"{arms} initializers, and there are {datasets}."
    ]
