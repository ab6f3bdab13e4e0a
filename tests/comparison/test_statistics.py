import itertools
import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from jaxnn.comparison._statistics import (
    compare_across,
    compare_pairs,
    could_be_best,
    holm,
    wilcoxon,
)


def test_two_arms_without_overlap_get_the_paired_t_test():
    a, b = np.random.default_rng(0).normal(size=(2, 12))
    pair = compare_pairs(pd.DataFrame({"a": a, "b": b}), 0, 0, 0.95).iloc[0]
    expected = stats.ttest_rel(a, b)
    assert (pair.low, pair.high) == pytest.approx(tuple(expected.confidence_interval()))
    assert pair.p_value == pytest.approx(expected.pvalue)


def test_the_interval_allows_for_overlap_and_for_all_pairs():
    scores = pd.DataFrame(np.random.default_rng(1).normal(size=(20, 5)))
    pairs = compare_pairs(scores, 0.25, 0, 0.95)
    error = (scores[0] - scores[1]).std() * np.sqrt(1 / 20 + 20 / 80)
    assert len(pairs) == 10
    # The tables give t = 3.174 for 0.0025 in one tail, and 0.861 for 0.2, on 19 degrees of freedom.
    assert pairs.high[0] - pairs.difference[0] == pytest.approx(3.174 * error, rel=1e-3)
    assert pairs.detectable[0] == pytest.approx((3.174 + 0.861) * error, rel=1e-3)


@pytest.mark.parametrize(
    ("shift", "noise", "verdict"),
    [
        (0, 0, "equivalent"),
        (0.5, 0.1, "equivalent"),  # It excludes 0, but is too small to matter.
        (-3, 0.1, "better"),
        (1, 0.5, "worse"),
        (3, 0, "worse"),
        (0.5, 5, "inconclusive"),
    ],
)
def test_verdicts(shift, noise, verdict):
    scores = pd.DataFrame({"a": shift + noise * np.resize([1, -1], 20), "b": 0.0})
    assert compare_pairs(scores, 0.25, 1, 0.95).verdict[0] == verdict


def test_one_replicate_decides_nothing():
    pair = compare_pairs(pd.DataFrame({"a": [0.0], "b": [9.0]}), 0.25, 1, 0.95).iloc[0]
    assert (pair.verdict, pair.p_value) == ("inconclusive", 1)


def simulated_scores(random, arms, row_effect):
    """20 splits of one fresh data set, on which no arm is truly better.

    A score is the mean over the test rows of the arm's luck with each row, plus that of its seeds.
    """
    luck = row_effect * random.normal(size=(100, arms))
    test_rows = random.random((20, 100)).argsort(axis=1)[:, :20]
    return pd.DataFrame(luck[test_rows].mean(axis=1) + 0.15 * random.normal(size=(20, arms)))


def share_decided(studies, overlap):
    verdicts = [compare_pairs(scores, overlap, 0, 0.95).verdict for scores in studies]
    return np.mean([(each != "inconclusive").any() for each in verdicts])


@pytest.mark.parametrize("arms", [2, 5])
def test_independent_keys_differ_in_at_most_five_percent_of_studies(arms):
    random = np.random.default_rng(2)
    assert share_decided([simulated_scores(random, arms, 0) for _ in range(200)], 0.25) <= 0.05


@pytest.mark.parametrize("arms", [2, 5])
def test_the_mirror_null_passes_only_with_the_overlap_term(arms):
    random = np.random.default_rng(3)
    studies = [simulated_scores(random, arms, 1) for _ in range(400)]
    assert share_decided(studies, 0.25) <= 0.05
    assert share_decided(studies[:100], 0) > 0.2


def test_the_detectable_difference_is_found_four_times_in_five():
    random = np.random.default_rng(4)
    studies = [simulated_scores(random, 2, 1) for _ in range(300)]
    size = np.mean([compare_pairs(scores, 0.25, 0, 0.95).detectable[0] for scores in studies])
    assert share_decided([scores + np.array([size, 0]) for scores in studies], 0.25) >= 0.8
    assert share_decided([scores + np.array([size / 2, 0]) for scores in studies], 0.25) < 0.5


def test_the_set_for_the_best_arm_covers_it_and_drops_the_bad():
    random = np.random.default_rng(5)
    truth = np.array([3, 0.01, 0, 0.01, 3])
    sets = [could_be_best(truth + random.normal(size=(20, 5)), 0, 0.95) for _ in range(500)]
    kept = np.mean(sets, axis=0)
    assert kept[2] >= 0.95
    assert kept[0] == kept[4] == 0


def test_holm():
    np.testing.assert_allclose(holm(np.array([0.01, 0.04, 0.03, 0.005])), [0.03, 0.06, 0.06, 0.02])


def test_one_order_on_every_data_set():
    scores = pd.DataFrame(np.random.default_rng(6).random((8, 3)).cumsum(1), columns=[*"abc"])
    ranks, pairs = compare_across(scores, 0.95)
    assert ranks.mean_rank.tolist() == [1, 2, 3]
    # Friedman's statistic is n(k - 1) = 16 on 2 degrees of freedom, and Wilcoxon's p is 2/2⁸.
    assert ranks.friedman_p[0] == pytest.approx(np.exp(-8))
    np.testing.assert_allclose(pairs.p_value, 3 * 2 / 2**8)
    assert set(pairs.verdict) == {"better"}
    assert set(compare_across(scores[["c", "a"]], 0.95)[1].verdict) == {"worse"}
    assert set(compare_across(scores[:5], 0.95)[1].verdict) == {"inconclusive"}


def test_ties_on_every_data_set():
    ranks, pairs = compare_across(pd.DataFrame(np.ones((6, 3))), 0.95)
    assert set(ranks.friedman_p) == set(pairs.p_value) == {1}


def test_five_wins_and_a_tie_decide_nothing():
    scores = pd.DataFrame({"a": np.zeros(6), "b": np.arange(6.0)})
    pair = compare_across(scores, 0.95)[1].iloc[0]
    assert (pair.wins, pair.p_value, pair.verdict) == (5, 2 / 2**5, "inconclusive")


def test_wilcoxon_counts_every_choice_of_signs():
    ranks = np.array([1.5, 1.5, 3, 5, 5, 5, 7])
    totals = np.array(list(itertools.product([-1, 1], repeat=7))) @ ranks
    found = wilcoxon(np.array([1, -1, 2, 0, 3, 3, -3, 9]))
    assert found == pytest.approx((15, np.mean(abs(totals) >= 15)))
    # 31 gains and 29 losses of one size lie 2/√60 standard deviations out.
    assert wilcoxon(np.repeat([1, -1], [31, 29]))[1] == pytest.approx(math.erfc(2 / 120**0.5))
