import os
from importlib.util import find_spec
from pathlib import Path

import jax
import pytest

from jaxnn._engine import compiler

os.environ["MPLBACKEND"] = "Agg"
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # Several processes share a GPU.
# The suite mostly waits for the compiler, which is much quicker with fewer optimizations.
QUICK = "--xla_backend_optimization_level=1 --xla_gpu_autotune_level=0"
os.environ["XLA_FLAGS"] = f"{QUICK} {os.environ.get('XLA_FLAGS', '')}"
compiler.CPU_RUN_FAST["xla_backend_optimization_level"] = 3  # Training is compiled as for users.
jax.config.update("jax_numpy_rank_promotion", "raise")

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture
def shared_data():
    """The folder of public data sets. Tests that use it skip where it is absent."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the public data sets are not here")
    return SHARED_DATA


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def compilations(monkeypatch):
    """A list that gains an entry for every program that is compiled, in any thread."""
    events = []
    if find_spec("llvmlite") and find_spec("jaxnn._lanes"):
        from jaxnn._engine import in_lanes

        def compile_lanes(*arguments, kernel=in_lanes.Kernel):
            events.append("lanes")
            return kernel(*arguments)

        monkeypatch.setattr(in_lanes, "Kernel", compile_lanes)

    def listen(event, duration, **details):
        if event == "/jax/core/compile/backend_compile_duration":
            events.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield events
    jax.monitoring.unregister_event_duration_listener(listen)
