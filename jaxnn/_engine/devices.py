"""Where work runs. A device chosen with `jax.default_device` always has the last word."""

from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

import jax

_settings: Any = jax.config

TRACING_FOR_LANES = ContextVar("tracing_for_lanes", default=False)
"""Lanes are quickest on the plain formulas, so the forms that are tuned for XLA stand back."""


def chosen_device() -> Any:
    """The device or platform that the caller has chosen; None if there is none."""
    return _settings.jax_default_device


def is_compiling_off() -> bool:
    return bool(_settings.jax_disable_jit)


def local_devices() -> tuple[Any, ...]:
    """This process's devices, or the chosen one."""
    chosen = chosen_device()
    if chosen is None or isinstance(chosen, str):
        return tuple(jax.local_devices(backend=chosen))
    return (chosen,)


def preferring_cpu() -> AbstractContextManager[Any]:
    """A scope for work that goes tick by tick.

    An accelerator launches several kernels for each tick, and a CPU needs less time for the whole
    tick than one launch takes.
    """
    has_cpu = "cpu" in (_settings.jax_platforms or "cpu")
    return jax.default_device(chosen_device() or ("cpu" if has_cpu else None))
