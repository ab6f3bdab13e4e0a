"""Turn whatever the caller passes as an initializer into one."""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias

from jaxnn._checks import choose
from jaxnn.initializers.fan_scaled import glorot, he, lecun, orthogonal
from jaxnn.initializers.fixed_scale import LITERATURE, nielsen, normal, uniform
from jaxnn.initializers.initializer import Initializer
from jaxnn.initializers.layer_aware import lsuv, nguyen_widrow, spectral_radius
from jaxnn.initializers.own import DrawFunction, custom

InitializerLike: TypeAlias = Initializer | DrawFunction | str | None
InitializersLike: TypeAlias = (
    Mapping[str, InitializerLike] | Iterable[InitializerLike] | InitializerLike
)

_Rules: TypeAlias = tuple[Callable[[], Initializer], ...]
_FACTORIES: _Rules = glorot, lecun, he, orthogonal, nielsen, nguyen_widrow, lsuv, spectral_radius
BY_NAME = {**LITERATURE, **{factory.__name__: factory() for factory in _FACTORIES}}


def as_initializer(initializer: InitializerLike) -> Initializer:
    """The `Initializer` for a name or a function `(key, shape, dtype)`. None gives Glorot's."""
    if isinstance(initializer, Initializer):
        return initializer
    if initializer is None:
        return BY_NAME["glorot"]
    if not callable(initializer):
        return choose("initializer", initializer, BY_NAME)
    if isinstance(initializer, type) or initializer in (*_FACTORIES, uniform, normal):
        raise TypeError(f"Call it to get the initializer: {initializer.__name__}(...).")
    return custom(initializer)


def named_initializers(initializers: InitializersLike) -> dict[str, Initializer]:
    """One initializer, a list or a mapping, as a mapping from distinct names."""
    if isinstance(initializers, Mapping):
        pairs = [(str(name), as_initializer(each)) for name, each in initializers.items()]
    else:
        several = isinstance(initializers, Iterable) and not isinstance(initializers, str)
        listed = initializers if several else [initializers]
        pairs = [(each.name, each) for each in map(as_initializer, listed)]  # type: ignore[arg-type]
    if not pairs:
        raise ValueError("initializers is empty. Pass at least one.")
    names = [name for name, _ in pairs]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(
            f"Two initializers are both named {repeated[0]!r}. Pass a dict to name them yourself."
        )
    return dict(pairs)
