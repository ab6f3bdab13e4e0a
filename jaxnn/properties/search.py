"""Search generated networks for the smallest on which each property fails."""

import contextlib
import functools
import random
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from jaxnn._checks import whole_number
from jaxnn._numerics import Key, numpy_generator
from jaxnn._progress import progress_bar
from jaxnn.initializers._lookup import (
    InitializerLike,
    InitializersLike,
    as_initializer,
    named_initializers,
)
from jaxnn.networks.network import Network, check_network
from jaxnn.properties._draws import PROBES, SEEDS, Sampler
from jaxnn.properties._selection import judge_all, select
from jaxnn.properties.diagnosis import affordable_seeds
from jaxnn.properties.findings import Finding, Findings, FindingsMatrix
from jaxnn.properties.rules import PropertyLike, Result
from jaxnn.properties.strategies import architectures, import_hypothesis, source_code
from jaxnn.transfer import TransferLike

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy


def check_initializer(
    initializer: InitializerLike,
    transfer: TransferLike | None = None,
    *,
    networks: "SearchStrategy[Network] | None" = None,
    properties: Iterable[PropertyLike] | PropertyLike = (),
    only: Iterable[str] | str | None = None,
    max_networks: int = 100,
    key: Key = 0,
    progress: bool = True,
) -> Findings:
    """Find the smallest network on which an initializer fails each contract or health property.

    Hypothesis generates the networks and shrinks them. Each is drawn under 256 keys, and a
    failure counts only if 256 fresh keys confirm it. The same call gives the same findings.

    Args:
        initializer: An initializer, its name, or a function `(key, shape, dtype)`.
        transfer: The hidden layers' transfer function; tanh by default.
        networks: A Hypothesis strategy of networks, in place of `architectures(transfer)`.
        properties: Further properties: functions of `(net, params, x)` that return True or
            False, or results of `health_property` and `contract`.
        only: Run just these properties, or just the kind "contract" or "health".
        max_networks: How many networks to generate for each property, before shrinking.
        key: Sets the search and the keys.
        progress: Show a progress bar on long work.

    Examples:
        >>> small = jaxnn.properties.static_networks(depths=[1], widths=[4], inputs=[2])
        >>> ones = jax.nn.initializers.ones
        >>> findings = jaxnn.check_initializer(ones, networks=small, only="contract")
        >>> "units_differ" in findings.broken
        True
    """
    if isinstance(initializer, Mapping | list | tuple):
        raise TypeError("check_initializer takes one initializer. For several: check_initializers.")
    rule, chosen = as_initializer(initializer), select(properties, only)
    strategy, limit = _strategy(transfer, networks), whole_number("max_networks", max_networks)
    search, first, fresh = numpy_generator(key).choice(10**6, 3, replace=False).tolist()
    samplers = {each: Sampler(rule, each) for each in (first, fresh)}
    tried: list[Network] = []
    limits: set[str] = set()

    @functools.cache
    def results(net: Network, keys: int) -> dict[str, Result]:
        if net not in tried:
            affordable_seeds(check_network("What networks generates", net), PROBES, SEEDS)
            tried.append(net)
            bar.update()
        draws = samplers[keys].draw(net)
        limits.update(draws.limits)
        return judge_all(chosen, draws)

    def verdict(name: str, net: Network, keys: int = first) -> str | None:
        return getattr(results(net, keys).get(name), "verdict", None)

    def visit(net: Network) -> bool:
        results(net, first)
        return False

    def fails(name: str, net: Network) -> bool:
        return verdict(name, net) == "fail" and verdict(name, net, fresh) == "fail"

    def finding(name: str, net: Network, keys: int) -> Finding:
        arguments = [
            source_code(net),
            f"initializer={f'jaxnn.initializers.{rule.call}' if rule.call else 'initializer'}",
            *(["properties=properties"] if name not in built_in else []),
            *([f"seeds={SEEDS}"] if affordable_seeds(net, PROBES, None) != SEEDS else []),
            f"key={keys}",
        ]
        result = results(net, keys)[name]
        line = f"jaxnn.diagnose({', '.join(arguments)})"
        return Finding(net, result.value, result.band, line, result)

    kinds: dict[str, str] = {each.name: each.kind for each in chosen}
    built_in = {each.name for each in select((), None)}
    found: dict[str, dict[str, Finding]] = {"contract": {}, "health": {}, "inconclusive": {}}
    passed: list[str] = []
    skipped: list[str] = []
    with progress_bar(0, "network", progress) as bar, _no_files():
        _search(strategy, visit, limit, search)
        for name, kind in kinds.items():
            _search(strategy, functools.partial(fails, name), limit, search)
            # Shrinking can stop at a local minimum, so every network seen so far competes.
            rising = sorted(tried, key=_size)
            if net := next((net for net in rising if fails(name, net)), None):
                found[kind][name] = finding(name, net, fresh)
            elif net := next((n for n in rising if verdict(name, n) not in ("pass", None)), None):
                found["inconclusive"][name] = finding(name, net, first)
            else:
                (passed if any(verdict(name, net) for net in tried) else skipped).append(name)
    return Findings(
        rule.name,
        broken=found["contract"],
        unhealthy=found["health"],
        inconclusive=found["inconclusive"],
        passed=tuple(passed),
        skipped=tuple(skipped),
        kinds=kinds,
        networks=len(tried),
        limits=tuple(sorted(limits)),
    )


def check_initializers(
    initializers: InitializersLike, transfer: TransferLike | None = None, **options: Any
) -> FindingsMatrix:
    """`check_initializer` for a list or dict of them: a matrix of initializer by property."""
    if isinstance(options.get("properties"), Iterator):
        options["properties"] = list(options["properties"])
    return FindingsMatrix(
        {
            name: check_initializer(initializer, transfer, **options)
            for name, initializer in named_initializers(initializers).items()
        }
    )


def _strategy(transfer: TransferLike | None, networks: Any) -> "SearchStrategy[Network]":
    if networks is None:
        return architectures("tanh" if transfer is None else transfer)
    if transfer is not None:
        raise ValueError("Pass transfer or networks, not both: static_networks(transfer, ...).")
    if not isinstance(networks, import_hypothesis().strategies.SearchStrategy):
        raise TypeError(
            "networks must be a Hypothesis strategy, such as static_networks(depths=[1, 2]). "
            "For a single network, use jaxnn.diagnose."
        )
    return networks


def _search(
    strategy: "SearchStrategy[Network]", fails: Callable[[Network], bool], limit: int, seed: int
) -> None:
    """Generate networks until one fails, and then shrink it. `fails` sees each on the way."""
    hypothesis = import_hypothesis()
    settings = hypothesis.settings(
        max_examples=limit,
        database=None,
        deadline=None,
        derandomize=False,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        verbosity=hypothesis.Verbosity.quiet,
    )
    with contextlib.suppress(hypothesis.errors.NoSuchExample):
        hypothesis.find(strategy, fails, settings=settings, random=random.Random(seed))


def _size(net: Network) -> tuple[int, ...]:
    """Static before dynamic, then by depth, width and parameters."""
    widths = [block.out_size for block in net.primitives()]
    return net.is_dynamic, len(widths), max(widths[:-1] or widths), net.parameter_count


@contextlib.contextmanager
def _no_files() -> Iterator[None]:
    """Even without a database, Hypothesis writes caches into .hypothesis/. Send them elsewhere."""
    from hypothesis import configuration

    previous = vars(configuration).get("__hypothesis_home_directory")
    with tempfile.TemporaryDirectory() as folder:
        configuration.set_hypothesis_home_dir(folder)
        try:
            yield
        finally:
            configuration.set_hypothesis_home_dir(previous)
