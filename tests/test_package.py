import pkgutil
import subprocess
import sys

import jax
import numpy as np
import pytest

import jaxnn
from jaxnn._numerics import as_key
from jaxnn._struct import Struct

SCRIPT = """
import sys, jax
before = dict(jax.config.values)
import jaxnn
heavy = {"pandas", "scipy.stats", "matplotlib", "sklearn", "hypothesis", "onnx"} & set(sys.modules)
assert not heavy, heavy
jaxnn.train_many(jaxnn.mlp([2, 1]), *jaxnn.tasks.xor(), seeds=2, epochs=1)
changed = {name for name, value in before.items() if jax.config.values[name] != value}
assert not changed, changed
"""


def test_importing_is_light_and_nothing_changes_jaxs_settings():
    result = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_records_with_the_same_fields_do_not_share_a_program():
    class Double(Struct):
        value: float

        def __call__(self):
            return 2 * self.value

    class Triple(Struct):
        value: float

        def __call__(self):
            return 3 * self.value

    call = jax.jit(lambda record: record())
    assert (call(Double(1.0)), call(Triple(1.0))) == (2, 3)


@pytest.mark.parametrize("key", [7, np.int64(7), jax.random.PRNGKey(7), jax.random.key(7)])
def test_every_form_of_a_key_is_the_same_key(key):
    assert as_key(key) == jax.random.key(7)


@pytest.mark.parametrize("key", [-1, 2**40, 0.5, None])
def test_other_keys_are_refused(key):
    with pytest.raises((TypeError, ValueError), match="key must be"):
        as_key(key)


def test_a_module_without_a_public_name_is_private():
    packages = ["", "initializers", "training", "properties", "plot", "matlab", "onnx"]
    packages = [getattr(jaxnn, name) if name else jaxnn for name in packages]
    exported = [getattr(package, name) for package in packages for name in package.__all__]
    homes = {
        getattr(each, "__module__", None) or getattr(each, "__name__", "") for each in exported
    }
    modules = pkgutil.walk_packages(jaxnn.__path__, "jaxnn.")
    looking_public = {each.name for each in modules if "._" not in each.name and not each.ispkg}
    assert looking_public - homes == {"jaxnn.sklearn"}
