"""Run one function in lanes and under XLA."""

import jax
import numpy as np
import pytest

pytest.importorskip("llvmlite")
kernel = pytest.importorskip("jaxnn._lanes.kernel")

from jaxnn._lanes.graph import Unsupported  # noqa: E402, F401
from jaxnn._lanes.targets import available_targets  # noqa: E402

TARGETS = available_targets()
if not TARGETS:
    pytest.skip("This processor has no lanes.", allow_module_level=True)
each_target = pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.name)


def in_lanes(function, shared, members, target=TARGETS[0]):
    return kernel.Kernel(function, shared, members, target)(shared, members)


def assert_agrees(function, shared, members, targets=TARGETS, rtol=1e-5, atol=0.0):
    """XLA takes the members one by one, so that `vmap` plays no part."""
    alone, count = jax.jit(function), len(jax.tree.leaves(members)[0])
    each = [alone(shared, jax.tree.map(lambda a, i=i: a[i], members)) for i in range(count)]
    expected = jax.tree.map(lambda *leaves: np.stack(leaves), *each)
    for target in targets:
        found = in_lanes(function, shared, members, target)
        pairs = zip(jax.tree.leaves_with_path(found), jax.tree.leaves(expected), strict=True)
        for (path, ours), theirs in pairs:
            where = f"{target.name}, result {jax.tree_util.keystr(path)}"
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), where
            if ours.dtype.kind == "f":
                np.testing.assert_allclose(ours, theirs, rtol, atol, err_msg=where)
            else:
                np.testing.assert_array_equal(ours, theirs, err_msg=where)
