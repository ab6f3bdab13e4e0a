"""Assertions for the caller's own test suite."""

from typing import Any

from jaxnn.initializers._lookup import InitializerLike
from jaxnn.networks.network import Network
from jaxnn.properties.diagnosis import Diagnosis, diagnose
from jaxnn.properties.findings import Findings
from jaxnn.properties.search import check_initializer


def assert_sound(initializer: InitializerLike, net: Network | None = None, **options: Any) -> None:
    """Raise AssertionError if the initializer breaks a contract, or if what was asked was skipped.

    Args:
        initializer: The initializer.
        net: The network to check it on. Without one, networks are generated and shrunk.
        **options: Passed to `diagnose` with a network, and to `check_initializer` without.
    """
    __tracebackhide__ = True
    _assert(initializer, net, {"only": "contract"} | options, healthy=False)


def assert_healthy(
    initializer: InitializerLike, net: Network | None = None, **options: Any
) -> None:
    """Like `assert_sound`, but a failed health property raises too. An inconclusive one passes."""
    __tracebackhide__ = True
    _assert(initializer, net, options, healthy=True)


def _assert(
    initializer: InitializerLike, net: Network | None, options: dict[str, Any], healthy: bool
) -> None:
    __tracebackhide__ = True
    if (only := options.pop("only", None)) is None:
        only = ["contract", "health"]
    asked = [only] if isinstance(only, str) else list(only)
    report: Findings | Diagnosis
    if net is None:
        options.setdefault("progress", False)
        report = check_initializer(initializer, only=asked, **options)
    else:
        report = diagnose(net, initializer=initializer, only=asked, **options)
    if report.broken or (healthy and report.unhealthy):
        raise AssertionError(repr(report))
    checked = {
        term for pair in report.kinds.items() if pair[0] not in report.skipped for term in pair
    }
    if missed := [term for term in asked if term not in checked]:
        raise AssertionError(f"Nothing was checked of: {', '.join(missed)}.\n{report!r}")
