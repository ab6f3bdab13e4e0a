"""Splits, scaling and bad input: all that comes before training."""

import numpy as np
import optax
import pandas as pd
import pytest
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

import jaxnn
from jaxnn.comparison._targets import output_range

ROWS = np.arange(60)
LABELS = np.repeat(["ash", "elm", "oak"], [35, 20, 5])
CLASSIFY = {"net": jaxnn.mlp([2, 3, 3]), "y": LABELS, "loss": "cross_entropy"}
SIGNAL = np.sin(np.arange(200) / 5)
SEQUENCE = {"net": jaxnn.elman([1, 2, 1]), "x": SIGNAL, "y": np.roll(SIGNAL, 1)}


def splits_of(study):
    return study.settings[0].splits


def test_random_splits_are_stratified_and_differ(plan):
    splits = splits_of(plan(**CLASSIFY))
    for split in splits.each:
        assert sorted(np.concatenate(split)) == list(ROWS)
        counts = [np.unique(LABELS[part], return_counts=True)[1].tolist() for part in split]
        assert counts == [[21, 12, 3], [7, 4, 1], [7, 4, 1]]
    assert len({tuple(split.test) for split in splits.each}) == 6
    assert splits.overlap == 12 / 48


def test_scaling_sees_training_rows_only(plan, arguments):
    setting = plan().settings[0]
    train, _, test = setting.splits.each[0]
    scaled_split = setting.scaled(0)
    for raw, scaled in [
        (arguments["x"], scaled_split.test.x),
        (arguments["y"][:, None], scaled_split.test.y),
    ]:
        expected = (raw[test] - raw[train].mean(axis=0)) / raw[train].std(axis=0)
        np.testing.assert_allclose(scaled, expected, atol=1e-6)


def test_timestamps_survive(plan):
    x = np.column_stack([1.7e9 + ROWS, ROWS % 7])
    assert len(np.unique(plan(x=x).settings[0].scaled(0).job.problem.x[:, 0])) == 36


@pytest.mark.parametrize(("output", "ends"), [("logsig", (0.1, 0.9)), ("tanh", (-0.8, 0.8))])
def test_a_bounded_output_can_reach_its_targets(plan, output, ends):
    y = plan(net=jaxnn.mlp([2, 3, 1], output=output)).settings[0].scaled(0).job.problem.y
    assert (y.min(), y.max()) == pytest.approx(ends)


def test_the_reach_of_any_network_is_measured():
    squashed = jaxnn.series(jaxnn.Dense(2, 1, "satlins"), jaxnn.delay(1))
    assert output_range(squashed) == (-1, 1)
    assert output_range(jaxnn.Dense(2, 1, "relu")) == (0, np.inf)


@pytest.mark.parametrize(("ends", "reached"), [((2, 7), [2.5, 6.5]), ((-np.inf, 3), [None, 3])])
def test_an_own_transfer_function_tells_its_range(plan, ends, reached):
    own = jaxnn.Transfer("own", lambda n: n.clip(*ends), range=ends)
    y = plan(net=jaxnn.mlp([2, 3, 1], output=own)).settings[0].scaled(0).job.problem.y
    assert y.max() == pytest.approx(reached[1])
    assert y.min() == pytest.approx(reached[0]) if reached[0] else y.std() == pytest.approx(1)


def test_an_initializer_sees_the_callers_own_last_layer(plan):
    seen = set()

    class Watching(jaxnn.initializers.Initializer):
        def draw(self, key, layer):
            seen.add(layer.transfer.name)
            return jaxnn.initializers.uniform(1).draw(key, layer)

    net = jaxnn.mlp([2, 3, 3], output="softmax")
    plan(**CLASSIFY | {"net": net}, initializers={"watching": Watching(), "he": "he"})
    assert seen == {"tansig", "softmax"}


def test_labels_under_a_squared_error_take_the_outputs_ends(plan):
    net = jaxnn.mlp([2, 1], output="hardlims")
    study = plan(net=net, y=LABELS == "ash", metric="error_rate", trainer=jaxnn.PerceptronRule())
    assert set(study.settings[0].scaled(0).job.problem.y.ravel()) == {-1, 1}


@pytest.mark.parametrize("splits", [6, GroupKFold(3)])
def test_groups_stay_together_and_shapes_stay_equal(plan, splits):
    groups = np.repeat([*"abcdefghij"], [2, 3, 4, 5, 6, 6, 7, 8, 9, 10])
    setting = plan(groups=groups, splits=splits).settings[0]
    shapes = set()
    for index, split in enumerate(setting.splits.each):
        assert sum(len(set(groups[part])) for part in split) == 10
        problem = setting.scaled(index).job.problem
        assert (problem.weight > 0).sum() == len(split.train)
        shapes.add(problem.x.shape)
    assert len(shapes) == 1


@pytest.mark.parametrize("changes", [{}, CLASSIFY, {"splits": [(ROWS[:40], ROWS[40:])]}])
def test_copies_stay_on_one_side(plan, arguments, changes):
    row = np.repeat(ROWS[::2], 2) + 1
    given = {"y": arguments["y"]} | changes
    study = plan(**given | {"x": arguments["x"][row], "y": given["y"][row]})
    for split in splits_of(study).each:
        assert sum(len(set(row[part])) for part in split) == 30
    assert "stay on one side" in study.all_facts[0].about["copies"]


def test_copied_records_stay_together_and_own_splits_are_told_on(plan, arguments):
    records = [SIGNAL[index % 5 :][:10] for index in range(10)]
    for split in splits_of(plan(net=SEQUENCE["net"], x=records, y=records)).each:
        assert sum(len(set(part % 5)) for part in split) == 5
    tiled = {name: arguments[name][ROWS % 30] for name in "xy"}
    assert "flatters" in splits_of(plan(**tiled, splits=[(ROWS[:40], ROWS[40:])])).copies


@pytest.mark.parametrize(
    "x",
    [
        np.column_stack([ROWS % 2, ROWS // 2 % 2]),
        np.column_stack([ROWS % 5, ROWS % 4]) / 3,
        pd.DataFrame({"a": [f"a{i % 6}" for i in ROWS], "b": [f"b{i % 5}" for i in ROWS]}),
    ],
    ids=["xor", "grid", "categories"],
)
def test_few_distinct_rows_by_nature_are_dealt_singly(plan, x):
    y = pd.get_dummies(pd.DataFrame(x)).to_numpy(float)[:, 0]
    splits = splits_of(plan(x=x, y=y, net=lambda n, m: jaxnn.mlp([n, m])))
    assert "by nature" in splits.copies
    np.testing.assert_array_equal(splits.each[0].test, splits_of(plan()).each[0].test)


class Deaf(jaxnn.Network):
    in_size, out_size = 2, 1

    def init(self, key, initializer=None):
        return jaxnn.Dense(2, 1).init(key)

    def step(self, params, state, x):
        return jaxnn.Dense(2, 1).step(params, state, x)


@pytest.mark.parametrize(
    "changes",
    [
        {"net": Deaf()},
        {"net": Deaf(), "initializers": {"a": lambda *_: 0, "b": lambda *_: 1}},
        {"net": jaxnn.Radial(2, 1)},
        {"initializers": [jaxnn.initializers.spectral_radius(radius) for radius in (0.5, 2)]},
    ],
)
def test_arms_that_do_not_reach_the_weights_are_refused(compare, changes, tmp_path):
    with pytest.raises(ValueError, match="same starting weights"):
        compare(**changes, checkpoint=tmp_path)
    assert not list(tmp_path.iterdir())


def test_an_arm_may_meet_itself(plan):
    assert plan(initializers={"a": "he", "b": "he"}).all_facts[0].arms == ["a", "b"]


def test_own_splits(plan):
    fresh = [np.split(block, [12, 16]) for block in np.split(ROWS, 3)]
    assert splits_of(plan(splits=fresh)).overlap == 0
    (facts,) = plan(splits=[(ROWS < 40, ROWS >= 40)], seeds=None).all_facts
    assert (facts.replicate, facts.seeds, facts.same_test_rows) == ("seed", 100, True)
    for split in splits_of(plan(splits=TimeSeriesSplit(3), split_by="time")).each:
        assert (np.diff(np.concatenate(split)) == 1).all()


def test_one_record_is_split_in_time(plan):
    setting = plan(**SEQUENCE, warmup=5).settings[0]
    for split in setting.splits.each:
        assert (np.diff(np.concatenate(split)) == 1).all()
    scaled_split = setting.scaled(5)
    assert np.flatnonzero(scaled_split.job.problem.weight).tolist() == list(range(5, 60))
    assert np.flatnonzero(scaled_split.test.weight).tolist() == list(range(80, 100))
    np.testing.assert_array_equal(scaled_split.test_y[:, 0], SEQUENCE["y"][180:])


def test_several_records_are_split_whole(plan):
    records = [np.full(10 + index, float(index)) for index in range(10)]
    setting = plan(net=SEQUENCE["net"], x=records, y=records).settings[0]
    for index, split in enumerate(setting.splits.each):
        expected = np.concatenate([records[record] for record in split.test])
        np.testing.assert_array_equal(setting.scaled(index).test_y[:, 0], expected)


def test_a_network_can_follow_the_data(plan):
    x = pd.DataFrame({"height": ROWS, "soil": np.resize(["clay", "sand"], 60)})
    study = plan(**CLASSIFY | {"x": x, "net": lambda n, m: jaxnn.mlp([n, 4, m])})
    assert study.all_facts[0].about["network"] == "3-4-3 tansig/purelin"


def test_trainers_get_their_own_rates_and_batches(plan):
    trainers = {"adam": None, "ready": optax.sgd(0.1), "lm": jaxnn.LevenbergMarquardt()}
    all_facts = plan(trainer=trainers, learning_rates=None).all_facts
    assert [d.rates for d in all_facts] == [[0.001, 0.003, 0.01, 0.03, 0.1], [], []]
    assert [d.batch_size for d in all_facts] == [16, 16, None]


def with_nan(shape, place):
    values = np.random.default_rng(0).normal(size=shape)
    values[place] = np.nan
    return values


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"x": with_nan((60, 2), (41, 1))}, "x holds nan at row 41, column 1"),
        ({"y": with_nan(60, 7)}, "y holds nan at row 7"),
        ({"y": ROWS[:59]}, "x has 60 rows but y has 59"),
        ({"x": np.ones((60, 3))}, "x gives 3 inputs, but the network takes 2"),
        ({"x": np.ones((0, 2)), "y": []}, "empty"),
        ({"y": np.ones(60)}, "nothing to learn"),
        ({"y": None}, "y is missing"),
        ({"y": LABELS}, "y holds text.*cross_entropy"),
        ({"net": CLASSIFY["net"]}, "1 column.*3 output.*cross_entropy"),
        (CLASSIFY | {"y": ROWS % 4}, "4 classes, but the network has 3"),
        (CLASSIFY | {"y": [*LABELS[:55], "elm", "elm", "elm", "oak", "oak"]}, "'oak' has only 2"),
        (CLASSIFY | {"y": ROWS}, "60 different labels"),
        (CLASSIFY | {"y": np.eye(3)[ROWS % 3] / 2}, "binary_cross_entropy"),
        (dict(zip("xy", jaxnn.tasks.xor(), strict=True)), "4 rows are too few.*splits=None"),
        ({"net": jaxnn.mlp([2, 3, 1], "hardlim")}, "hard limit"),
        ({"net": [2, 3, 1]}, "net must be a network"),
        ({"initializers": ["glorot", "xavier"]}, "Unknown initializer 'xavier'.*glorot"),
        ({"initializers": ["glorot"]}, "from 2 to"),
        ({"loss": "hinge"}, "Unknown loss.*mse"),
        ({"loss": jaxnn.Loss("own", np.subtract, inverse_link=np.exp)}, "Pass link="),
        ({"metric": "accuracy"}, "Unknown metric.*rmse"),
        ({"metric": r2_score}, "lower must be better"),
        ({"trainer": optax.adam(0.1)}, "learning_rates needs"),
        ({"learning_rates": [0.1, -1]}, "rate must be positive"),
        ({"margin": -1}, "margin"),
        ({"level": 95}, "such as 0.95"),
        ({"epochs": 0}, "epochs"),
        ({"splits": 10**9}, "limit"),
        ({"seeds": 10**9}, "limit.*Lower splits or seeds"),
        ({"splits": (ROWS[:40], ROWS[40:])}, "single split in a list"),
        ({"splits": [(ROWS[:41], ROWS[40:])]}, "row 40 in two"),
        ({"splits": [(ROWS[:40], ROWS[40:] + 1)]}, "holds 60, but positions"),
        ({"splits": [(ROWS[:40], ROWS[40:])], "groups": ROWS % 7}, "the group of row 0"),
        ({"splits": None, "patience": 5}, "patience watches"),
        ({"groups": ROWS % 3}, "3 groups are too few"),
        ({"groups": ROWS[:9]}, "one for each of the 60 rows"),
        ({"y": pd.Series(ROWS), "groups": pd.Series(ROWS)[::-1]}, "0 in y but 59 in groups"),
        ({"x": pd.DataFrame({0: ROWS, 1: -ROWS}), "groups": pd.Series(ROWS)[::-1]}, "59 in groups"),
        (SEQUENCE | {"x": [pd.Series(ROWS)] * 5, "y": [pd.Series(ROWS)[::-1]] * 5}, r"in y\[0\]"),
        ({"warmup": 3}, "networks with a state"),
        (SEQUENCE | {"warmup": 70}, "leaves no train ticks"),
        (SEQUENCE | {"splits": [(ROWS[::2], ROWS[1::2])]}, "scatters the ticks"),
        (SEQUENCE | {"x": [ROWS, ROWS[:9]], "y": [ROWS, ROWS]}, r"x\[1\] has 9 ticks"),
        (
            SEQUENCE | {"x": [ROWS, ROWS], "y": [ROWS, with_nan(60, 4)]},
            r"y\[1\] holds nan at row 4",
        ),
        ({"x": {"few": (np.eye(2), [0, 1])}, "y": None}, "In the data set 'few'"),
    ],
)
def test_bad_input_is_refused_before_anything_compiles(
    plan, compare, compilations, changes, message
):
    plan()  # Making the first key compiles a few instructions.
    compilations.clear()
    with pytest.raises((ValueError, TypeError), match=message):
        compare(**changes)
    assert not compilations
