"""What a search over networks found, for one initializer and for several."""

import html
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from jaxnn import _pandas as pd
from jaxnn.networks.network import Network
from jaxnn.properties.rules import Band, Result
from jaxnn.properties.strategies import label


@dataclass(frozen=True, repr=False)
class Finding:
    """The smallest network that does not pass a property.

    Attributes:
        net: That network.
        value: What was measured on it: the median, where each key has a value. For a failure,
            the keys are fresh ones.
        band: The values that would have passed.
        reproduce: A line of Python that measures it again. In it, `initializer`, `transfer`,
            `properties` and `net` stand for whatever of your own you passed.
        result: The measurement in full.
    """

    net: Network
    value: float = field(compare=False)
    band: Band = field(compare=False)
    reproduce: str
    result: Result = field(compare=False)

    def __repr__(self) -> str:
        return f"{label(self.net)}: {self.result}"


@dataclass(frozen=True, repr=False)
class Findings:
    """What `check_initializer` found. Each mapping is by property name.

    Attributes:
        initializer: The initializer's name.
        broken: The contracts that fail. Each is a bug.
        unhealthy: The health properties that fail.
        inconclusive: The properties that no network clearly fails, but not all clearly pass.
        passed: The properties that every network passes.
        skipped: The properties that apply to no network, such as bounds that were not declared.
        kinds: "contract" or "health", for every property in order.
        networks: How many networks were tried.
        limits: The parts of those networks that some properties cannot see.
    """

    initializer: str
    broken: dict[str, Finding]
    unhealthy: dict[str, Finding]
    inconclusive: dict[str, Finding]
    passed: tuple[str, ...]
    skipped: tuple[str, ...]
    kinds: dict[str, str]
    networks: int
    limits: tuple[str, ...]

    def to_frame(self) -> "pd.DataFrame":
        """A row per property, with its verdict and its smallest failing network."""
        rows: dict[str, dict[str, Any]] = {}
        for name, kind in self.kinds.items():
            row = rows[name] = {"kind": kind, "verdict": "pass" if name in self.passed else "n/a"}
            if found := self._found().get(name):
                verdict = "inconclusive" if name in self.inconclusive else "fail"
                row |= {"verdict": verdict, "network": label(found.net)}
                row |= {"value": found.value, "low": found.band[0], "high": found.band[1]}
                row["reproduce"] = found.reproduce
        columns = ["kind", "verdict", "network", "value", "low", "high", "reproduce"]
        return pd.DataFrame(list(rows.values()), pd.Index(rows, name="property"), columns)

    def __repr__(self) -> str:
        lines = [
            f"{self.initializer} on {self.networks} networks: {len(self.broken)} broken, "
            f"{len(self.unhealthy)} unhealthy, {len(self.passed)} passed."
        ]
        for title in ("broken", "unhealthy", "inconclusive"):
            for name, found in getattr(self, title).items():
                lines += ["", f"{name} is {title} at {found}", f"    {found.reproduce}"]
        if unchecked := not_checked(self.skipped, self.limits):
            lines += ["", *unchecked]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"

    def _found(self) -> dict[str, Finding]:
        return self.broken | self.unhealthy | self.inconclusive


def not_checked(skipped: tuple[str, ...], limits: tuple[str, ...]) -> list[str]:
    """What a report says nothing about, in sentences."""
    names = [f"Skipped, as undeclared or not applicable: {', '.join(skipped)}."] if skipped else []
    return [*names, *limits]


class FindingsMatrix(Mapping[str, Findings]):
    """The `Findings` of several initializers, by name. It prints as a table."""

    def __init__(self, findings: Mapping[str, Findings]) -> None:
        self._findings = dict(findings)

    def __getitem__(self, name: str) -> Findings:
        return self._findings[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._findings)

    def __len__(self) -> int:
        return len(self._findings)

    def to_frame(self) -> "pd.DataFrame":
        """Initializer by property: the smallest failing network, or else the verdict."""
        frames = {name: findings.to_frame() for name, findings in self.items()}
        cells = {name: f.verdict.mask(f.verdict == "fail", f.network) for name, f in frames.items()}
        return pd.DataFrame(cells).T.rename_axis("initializer")

    def __repr__(self) -> str:
        return f"{self._shown().to_string()}\n\n{self._not_checked()}".rstrip()

    def _repr_html_(self) -> str:
        return f"{self._shown().to_html()}<pre>{html.escape(self._not_checked())}</pre>"

    def _not_checked(self) -> str:
        whose: dict[str, list[str]] = {}
        for name, findings in self.items():
            for line in not_checked(findings.skipped, findings.limits):
                whose.setdefault(line, []).append(name)
        return "\n".join(f"{line} ({', '.join(names)})" for line, names in whose.items())

    def _shown(self) -> "pd.DataFrame":
        """The matrix with the contracts that nobody breaks folded into one column."""
        frame, kinds = self.to_frame(), next(iter(self.values())).kinds
        doubted = {name for each in self.values() for name in each.broken | each.inconclusive}
        broken = {name for name in doubted if kinds[name] == "contract"}
        kept = [name for name in frame if kinds[name] == "contract" and name not in broken]
        shown = frame.drop(columns=kept)
        shown = shown.loc[:, (shown != "n/a").any()]
        if kept:
            shown.insert(len(broken), "other contracts" if broken else "contracts", "pass")
        return shown
