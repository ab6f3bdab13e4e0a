"""Which properties a check runs."""

from collections.abc import Iterable

from jaxnn._checks import choose
from jaxnn.properties._contracts import CONTRACTS, PRECONDITIONS
from jaxnn.properties._draws import Draws
from jaxnn.properties._health import HEALTH
from jaxnn.properties.rules import Property, PropertyLike, Result, health_property


def select(
    properties: Iterable[PropertyLike] | PropertyLike, only: Iterable[str] | str | None
) -> list[Property]:
    """The built-in properties and the caller's, cut down to the names or kinds in `only`."""
    listed = properties if isinstance(properties, Iterable) else [properties]
    own = [each if isinstance(each, Property) else health_property(each) for each in listed]
    everything = [*CONTRACTS, *HEALTH, *own]
    names = ["contract", "health", *(each.name for each in everything)]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(
            f"The property name {repeated[0]!r} is taken. Give yours another with "
            "health_property(function, name=...)."
        )
    if only is None:
        return everything
    choices = {name: name for name in names}
    wanted = {
        choose("property", name, choices) for name in ([only] if isinstance(only, str) else only)
    }
    if not (chosen := [each for each in everything if {each.name, each.kind} & wanted]):
        raise ValueError("only is empty. Name at least one property, or leave it out.")
    return [each for each in everything if each in chosen or each in PRECONDITIONS]


def judge_all(properties: list[Property], draws: Draws) -> dict[str, Result]:
    """The result of each property that applies."""
    return {each.name: result for each in properties if (result := each.judge(draws))}
