"""Assertions for the caller's own test suite."""

from typing import Any

from jaxnn.initializers.lookup import InitializerLike
from jaxnn.networks.protocol import Network
from jaxnn.properties.diagnosis import Diagnosis, diagnose
from jaxnn.properties.findings import Findings
from jaxnn.properties.search import check_initializer


def assert_sound(initializer: InitializerLike, net: Network | None = None, **options: Any) -> None:
    """Raise AssertionError if the initializer breaks a contract.

    Args:
        initializer: The initializer.
        net: The network to check it on. Without one, networks are generated and shrunk.
        **options: Passed to `diagnose` with a network, and to `check_initializer` without.
    """
    __tracebackhide__ = True
    report = _check(initializer, net, {"only": "contract"} | options)
    if report.broken:
        raise AssertionError(repr(report))


def assert_healthy(
    initializer: InitializerLike, net: Network | None = None, **options: Any
) -> None:
    """Like `assert_sound`, but a failed health property raises too. An inconclusive one passes."""
    __tracebackhide__ = True
    report = _check(initializer, net, options)
    if report.broken or report.unhealthy:
        raise AssertionError(repr(report))


def _check(
    initializer: InitializerLike, net: Network | None, options: dict[str, Any]
) -> Findings | Diagnosis:
    if net is None:
        options.setdefault("progress", False)
        return check_initializer(initializer, **options)
    return diagnose(net, initializer=initializer, **options)
