"""What a table fit chose, in words."""

from collections import Counter

import numpy as np

from jaxnn._data.samples import Samples
from jaxnn.fitting import _policy as policy
from jaxnn.fitting._committee import Committee
from jaxnn.networks.layers import short_name
from jaxnn.training._members import Members


def summary(samples: Samples, committee: Committee, score: str) -> str:
    count, shares = len(committee.members), committee.weights / committee.weights.sum()
    head = f"{len(samples.x):,} rows of {len(samples.columns.labels)} columns, "
    head += f"the mean of {count} members, each made of:" if count > 1 else "one network:"
    lines = map(_account, committee.candidates, shares)
    tail = f"On held-out rows: {score}." if score else "There were too few rows to hold any out."
    return "\n".join([head, *lines, *_hint_at_codes(samples), tail])


def _account(members: Members, share: float) -> str:
    """What was trained, and why it stopped."""
    labels = members.labels
    parts = [short_name(members.net), labels["trainer"][0]]
    for name in ("epochs", "effective_parameters"):
        if name in labels:
            parts.append(f"{np.median(labels[name]):.0f} {name.replace('_', ' ')}")
    ends = ", ".join(f"{end} ({count})" for end, count in Counter(labels["status"]).most_common())
    return f"  {share:4.0%}  {', '.join(parts)}; stopped by {ends}"


def _hint_at_codes(samples: Samples) -> list[str]:
    """Only the caller knows whether a frame's repeated whole numbers are amounts or codes."""
    names, found = samples.columns.names, []
    for source, values in zip(samples.columns.sources, samples.x.T, strict=True):
        if names and (values == values.round()).all():
            distinct = len(np.unique(values))
            if distinct in policy.CODE_VALUES and 2 * distinct <= len(values):
                found.append(repr(names[source]))
    shown = ", ".join(found[:3]) + (f" and {len(found) - 3} more" if len(found) > 3 else "")
    return [f"Read as amounts: {shown}. Declare any codes as categories."] if found else []
