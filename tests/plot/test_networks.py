import matplotlib.pyplot as plt
import numpy as np
import optax
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from numpy.testing import assert_allclose, assert_array_equal

import jaxnn
from jaxnn import plot
from jaxnn.networks.ensemble import Ensemble
from jaxnn.networks.wiring import Rescale

X, XOR = jaxnn.tasks.xor()
EDGES = [("$a^$", "h"), ("b", "h"), ("h", "h"), ("h", "y"), ("b", "y")]
GRAPH = jaxnn.Graph(["$a^$", "b"], "y", EDGES, "synchronous", threshold=False)
WEIGHTS = {"weight": np.array([1, -4, 2, 3, 1], "f")}


@pytest.fixture
def ax():
    figure, ax = plt.subplots()
    yield ax
    plt.close(figure)


def boundary(ax):
    contours = [each for each in ax.collections if each.get_gid() == "boundary"]
    return contours[0].get_paths()[0].vertices


def test_transfer_functions_and_their_slopes(ax):
    assert plot.transfer_functions(["tanh", "softmax"], ax=ax) is ax
    plot.transfer_functions("tanh", derivative=True, ax=ax)
    n = ax.lines[0].get_xdata()
    expected = np.tanh(n), 1 / (1 + np.exp(-n)), np.cosh(n) ** -2
    assert_allclose([line.get_ydata() for line in ax.lines], expected, atol=1e-6)


def test_boundary_and_unit_lines_are_in_the_datas_units(ax):
    neuron = jaxnn.neuron([1, 2], bias=-1.5)
    model = jaxnn.Model(neuron.net, neuron.params, input_scaling=Rescale([100, 0], [0.1, 1]))
    frame = pd.DataFrame(X * [10, 1] + [100, 0], columns=["mass", "$cost"])
    assert plot.decision_boundary(model, frame, ["no", "yes", "no", "yes"], ax=ax) is ax
    (line,) = ax.lines
    points = np.vstack([boundary(ax), line.get_xy1(), line.get_xy2()])
    assert_allclose((points - [100, 0]) @ [0.1, 2], 1.5, atol=1e-4)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("mass", r"\$cost")


@pytest.mark.parametrize(("weight", "bias"), [(1, 0), (8, -4)], ids=["least squares", "logit"])
def test_a_linear_output_changes_class_between_the_labels(ax, weight, bias):
    plot.decision_boundary(jaxnn.neuron([weight, 0], bias, "linear"), X, X[:, 0], ax=ax)
    assert_allclose(boundary(ax)[:, 0], 0.5, atol=1e-5)


def test_each_combined_neuron_gets_its_line(ax):
    both = jaxnn.combine([jaxnn.neuron([1, 0], -0.25), jaxnn.neuron([0, 1], -0.75)], [1, 1])
    upright, level = plot.decision_boundary(both, X, ax=ax).lines
    assert_allclose([upright.get_xy1()[0], upright.get_xy2()[0]], 0.25)
    assert_allclose([level.get_xy1()[1], level.get_xy2()[1]], 0.75)


def test_a_radial_neuron_gets_its_circle(ax):
    params = {"centre": np.array([[0.5, 0]], "f"), "width": np.array([0.25], "f")}
    plot.decision_boundary((jaxnn.Radial(2, 1), params), X, threshold=np.exp(-0.5), ax=ax)
    assert (ax.patches[0].center, ax.patches[0].width) == ((0.5, 0), 0.5)
    assert_allclose(np.linalg.norm(boundary(ax) - [0.5, 0], axis=1), 0.25, atol=1e-3)


def test_hinton_areas_follow_the_weights_with_sources_as_rows(ax):
    squares = plot.hinton((GRAPH, WEIGHTS), ax=ax).collections[0]
    corners = np.array([path.vertices[:4] for path in squares.get_paths()])
    assert_allclose(corners.mean(axis=1), [[2, 0], [2, 1], [3, 1], [2, 2], [3, 2]], atol=1e-6)
    areas = np.ptp(corners, axis=1).prod(axis=1)
    assert_allclose(areas / areas[0], [1, 4, 1, 2, 3], rtol=1e-5)
    assert_array_equal(squares.get_facecolors()[:, 0], [1, 0, 1, 1, 1])


def test_hinton_shows_an_ensembles_first_member_with_its_bias(ax):
    params = {"weight": np.array([[[1]], [[-1]]], "f"), "bias": np.array([[-1], [0]], "f")}
    squares = plot.hinton((Ensemble(jaxnn.Dense(1, 1), 2), params), ax=ax).collections[0]
    assert_array_equal(squares.get_facecolors()[:, 0], [1, 0])


def test_a_graph_is_drawn_with_every_edge_and_its_names_as_text(ax):
    plot.network((GRAPH, WEIGHTS), ax=ax).figure.canvas.draw()
    colours = [to_hex(arrow.get_edgecolor()) for arrow in ax.patches]
    assert colours == [to_hex(f"tab:{name}") for name in ("blue", "red", "blue", "blue")]
    assert [text.get_text() for text in ax.texts] == [r"\$a^\$", "b", "h", "y", ""]


def test_a_wide_layer_is_abridged(ax):
    plot.network(jaxnn.mlp([784, 3]), ax=ax)
    assert len(ax.collections[-1].get_segments()) == 12 * 3
    assert "784 inputs" in [text.get_text() for text in ax.texts]


def test_a_block_diagram_has_a_box_for_each_block_and_none_overlap(ax):
    plot.network(jaxnn.narx([1, 8, 1], bypass=True), ax=ax)
    kinds = [text.get_text().split()[0] for text in ax.texts]
    assert kinds == ["TappedDelay", "TappedDelay", "join", "Dense", "Dense", "Dense", "+"]
    boxes = [patch.get_bbox() for patch in ax.patches[: len(kinds)]]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * len(boxes)


def test_a_step_response_takes_its_time_axis_from_the_integrator(ax):
    plot.time_response((jaxnn.integrator(1, 0.5), ()), y=[0, 1, 2], ax=ax)
    step, output, target = (line.get_xydata().T for line in ax.lines)
    assert_allclose(output, [[0, 0.5, 1], [0, 0.5, 1]])
    assert_allclose([step[1], target[1]], [[1, 1, 1], [0, 1, 2]])


def test_learning_curves_hold_stopped_members_and_show_no_diverged_ones(ax):
    runs = jaxnn.train_many(
        jaxnn.mlp([2, 1]),
        X,
        X[:, 0],
        seeds=3,
        trainer=jaxnn.Optax(optax.sgd, learning_rate=0.1),
        sweep={"learning_rate": [0.2, 1e6]},
        goal=1e-3,
    )
    good, diverged, one = plot.learning_curves({"a": runs, "b": runs[0]}, ax=ax).lines
    assert good.get_label() == "a, learning_rate 0.2"
    assert good.get_ydata()[-1] == np.median([runs[i].history["loss"][-1] for i in range(3)])
    assert diverged.get_ydata()[-1] == np.inf
    assert_array_equal(one.get_ydata(), runs[0].history["loss"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plot.decision_boundary(jaxnn.neuron([1]), X), "2 inputs"),
        (lambda: plot.decision_boundary(jaxnn.neuron([1, 1]), X, [0, 1]), "each of x's 4 rows"),
        (lambda: plot.decision_boundary(jaxnn.mlp([2, 1]), X), r"pair \(net, params\)"),
        (lambda: plot.hinton(jaxnn.neuron([1]), layer=1), "has 1 layers"),
        (lambda: plot.hinton(np.ones((600, 600))), "limit"),
        (lambda: plot.time_response((jaxnn.delay(1), ()), [1, 2, 3], [1]), "y has shape"),
        (lambda: plot.learning_curves([1.0, 0.5]), "train or train_many"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
