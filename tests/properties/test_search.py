import subprocess
import sys

import jax
import numpy as np
import pytest
from hypothesis import given, settings

import jaxnn
from jaxnn import initializers as init
from jaxnn import properties
from jaxnn.properties import static_networks
from jaxnn.properties.strategies import label

SMALL = {"networks": static_networks(widths=[16], inputs=[4], outputs=[16], depths=[1, 2, 3, 4])}
ONE_SIDED = jax.nn.initializers.uniform(0.5)


@pytest.fixture(scope="module")
def findings():
    return jaxnn.check_initializer(init.uniform(0.1), **SMALL)


def test_each_failure_is_shrunk_to_where_theory_puts_it(findings):
    # Each layer multiplies a squared gradient by 16·0.1²/3 = 0.053, and the band starts at 0.01.
    found = findings.unhealthy["gradient"]
    assert (found.net, found.band) == (jaxnn.mlp([4, 16, 16, 16]), (0.01, 100))
    assert found.value == pytest.approx(0.0533**2, rel=0.15)
    assert findings.unhealthy["jacobian"].net == jaxnn.mlp([4, 16, 16])
    assert not findings.broken
    assert "dead_units" in findings.skipped
    assert "gradient is unhealthy at 4-16×2-16" in repr(findings)
    assert findings.to_frame().verdict["variance"] == "pass"


def test_the_line_reproduces_the_value(findings):
    for name, found in findings.unhealthy.items():
        assert eval(found.reproduce).unhealthy[name].value == found.value


def test_the_same_call_gives_the_same_findings_and_leaves_no_files(findings, tmp_path, monkeypatch):
    from hypothesis import configuration

    monkeypatch.setitem(vars(configuration), "__hypothesis_home_directory", tmp_path / "cache")
    monkeypatch.setattr("hypothesis.internal.conjecture.providers._seen_modules", set())
    monkeypatch.setattr("hypothesis.internal.conjecture.providers._sys_modules_len", None)
    assert repr(jaxnn.check_initializer(init.uniform(0.1), **SMALL)) == repr(findings)
    assert not list(tmp_path.iterdir())


def test_the_default_search_reaches_every_corner_and_passes_local_minima(monkeypatch):
    def nothing_drawn(sampler, net):
        return properties._draws.Draws(net, np.zeros(1), 256, [], ())

    def corner(net, params, x):
        return net != deepest

    def static(net, params, x):
        return not net.is_dynamic

    def either(net, params, x):
        return not net.is_dynamic and (net.in_size < 64 or len(net.blocks) < 4)

    deepest, own = jaxnn.mlp([64] * 9 + [4]), [either, corner, static]
    monkeypatch.setattr(properties._draws.Sampler, "draw", nothing_drawn)
    found = jaxnn.check_initializer("he", properties=own, only=[each.__name__ for each in own])
    labels = [label(each.net) for each in found.unhealthy.values()]
    assert labels == ["64-16×3-4", "64-64×8-4", "Elman 4-16-4"]
    assert found.networks == 39


def test_a_failure_that_fresh_keys_do_not_confirm_is_inconclusive():
    seen = []

    def unlucky(net, params, x):
        seen.append(None)
        return len(seen) > 256

    networks = static_networks(widths=[16], inputs=[4], outputs=[16], depths=[1])
    found = jaxnn.check_initializer("he", networks=networks, properties=unlucky, only="unlucky")
    assert not found.unhealthy
    assert found.to_frame().verdict["unlucky"] == "inconclusive"


def test_own_properties_may_return_a_truth_assert_or_measure():
    def shallow(net, params, x):
        assert len(params) < 4

    def largest(net, params, x):
        return np.abs(params[0]["weight"]).max()

    own = [
        shallow,
        properties.health_property(largest, (0, 0.1), name="usually"),
        properties.contract(largest, (0.095, 0.1), name="always"),
    ]
    only = ["shallow", "usually", "always"]
    found = jaxnn.check_initializer(init.uniform(0.1), properties=own, only=only, **SMALL)
    assert label(found.unhealthy["shallow"].net) == "4-16×3-16"
    assert "usually" in found.passed
    assert found.broken["always"].result.miss < 0.095 < found.broken["always"].value
    line = found.broken["always"].reproduce
    assert eval(line, {"jaxnn": jaxnn, "properties": own}).broken.keys() == {"always"}
    with pytest.raises(TypeError, match="together with a band"):
        jaxnn.diagnose(jaxnn.mlp([4, 16, 16]), properties=largest)


def test_the_matrix_has_the_smallest_network_in_each_failing_cell():
    arms = {"<b>": ONE_SIDED, "small": init.uniform(0.1)}
    matrix = jaxnn.check_initializers(arms, only=["both_signs", "bounds", "gradient"], **SMALL)
    frame = matrix.to_frame()
    assert frame.both_signs.to_dict() == {"<b>": "4-16-16", "small": "pass"}
    assert frame.loc["small", "gradient"] == "4-16×2-16"
    assert frame.loc["<b>", "bounds"] == "n/a"
    assert matrix["<b>"].broken["both_signs"].value == 1
    assert "&lt;b&gt;" in matrix._repr_html_()


def test_an_initializer_that_raises_never_looks_healthy():
    with pytest.raises(AssertionError, match="ZeroDivisionError"):
        properties.assert_healthy(lambda key, shape, dtype: 1 / 0, only="health", **SMALL)


@settings(database=None, deadline=None, derandomize=True)
@given(SMALL["networks"])
def test_the_helpers_serve_in_a_suite_of_ones_own(net):
    properties.assert_sound(init.uniform(0.1), net)
    with pytest.raises(AssertionError, match="jacobian"):
        properties.assert_healthy(init.uniform(0.1), net)
    with pytest.raises(AssertionError, match="both_signs"):
        properties.assert_sound(ONE_SIDED, net)


def test_pass_rates_fall_with_depth():
    options = {"depths": [2, 1], "widths": [16], "inputs": 4}
    rates = properties.pass_rates(init.uniform(0.1), only="gradient", **options)
    assert rates[16].to_dict() == {1: 1, 2: 0}
    with pytest.raises(ValueError, match="No property in only='dead_units' applies"):
        properties.pass_rates("he", only="dead_units", **options)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"initializer": init.LITERATURE}, "check_initializers"),
        ({"transfer": "tanhh"}, "Unknown transfer function"),
        ({"transfer": "relu", **SMALL}, "not both"),
        ({"networks": jaxnn.mlp([1, 1])}, "use jaxnn.diagnose"),
        ({"properties": [np.mean]}, "'mean' is taken"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        jaxnn.check_initializer(**{"initializer": "he"} | arguments)


def test_only_the_search_needs_hypothesis():
    script = (
        "import sys; sys.modules['hypothesis'] = None; import jaxnn; jaxnn.check_initializer('he')"
    )
    error = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert error.strip().endswith('pip install ".[check]"')
