import numpy as np

from jaxnn._data import splits


def test_folds_are_even_within_each_class():
    classes = np.repeat([0, 1, 2], [50, 30, 20])
    fold = splits.random_folds(classes, 5, np.random.default_rng(0))
    assert [np.bincount(classes[fold == i]).tolist() for i in range(5)] == [[10, 6, 4]] * 5


def test_a_group_stays_in_one_fold_and_in_one_part():
    random = np.random.default_rng(0)
    groups = random.permutation(np.repeat(np.arange(20), 3))
    fold = splits.random_folds(random.normal(size=60), 4, random, groups)
    assert [len(set(groups[fold == i])) for i in range(4)] == [5] * 4
    split = splits.random_split(np.zeros(60, int), random, groups)
    assert [len(set(groups[part])) for part in split] == [12, 4, 4]


def test_time_folds_are_unbroken_and_skip_what_does_not_count():
    counted = np.array([[False, True, True, True], [False, True, True, True]])
    assert splits.time_folds(counted, 3).tolist() == [[-1, 0, 0, 1], [-1, 1, 2, 2]]


def test_copies_merge_unless_their_input_has_another_target():
    x = np.array([[0.0], [-0.0], [1.0], [1.0], [1.0], [2.0]])
    y = np.array([[5.0], [5.0], [6.0], [6.0], [7.0], [8.0]])
    rows, weight = splits.merge_copies(x, y, np.ones(6))
    assert sorted(zip(y[rows, 0], weight, strict=True)) == [(5, 2), (6, 1), (6, 1), (7, 1), (8, 1)]
    groups = splits.copy_groups(x, y)
    assert groups[0] == groups[1] != groups[2] == groups[3] == groups[4] != groups[5]
