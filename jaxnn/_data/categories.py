"""The levels of a categorical column, and which other spellings mean the same."""

from collections import Counter, defaultdict
from typing import Any

from jaxnn._data.cells import Column

_RARE = 1 / 10  # Of the count of the usual spelling.
_SYMBOL_LETTERS = 2  # In so short a word, case often is the meaning: AA, Aa and aa.


def plain(value: Any) -> Any:
    """Categories such as intervals are known by their text, which can be saved."""
    return value if isinstance(value, str | int | float) else str(value)


def level_of_each(column: Column, fold_case: bool) -> dict[Any, Any]:
    """For each value in a column without missing cells, the level that it stands for."""
    codes, found = column.factorize()
    values = [plain(value) for value in found.tolist()]
    counts: Counter[Any] = Counter()
    for code, count in Counter(codes.tolist()).items():
        counts[_stripped(values[code])] += count
    usual = _usual_spellings(counts) if fold_case else {}
    return {value: usual.get(_stripped(value), _stripped(value)) for value in values}


def find_level(value: Any, known: dict[Any, Any]) -> tuple[Any, bool]:
    """The level of a new value or None, and whether its case had to be ignored to find it."""
    for spelling in (value, _stripped(value)):
        if spelling in known:
            return known[spelling], False
    alike = {level for spelling, level in known.items() if _folded(spelling) == _folded(value)}
    return (alike.pop(), True) if len(alike) == 1 else (None, False)


def _usual_spellings(counts: Counter[Any]) -> dict[Any, Any]:
    """For each rare spelling that differs from exactly one level only by case, that level."""
    words: dict[Any, list[Any]] = defaultdict(list)
    for spelling, _ in counts.most_common():
        words[_folded(spelling)].append(spelling)
    return {
        other: usual
        for usual, *others in words.values()
        if others and _are_slips(usual, [counts[each] for each in others], counts[usual])
        for other in others
    }


def _are_slips(word: str, others: list[int], count: int) -> bool:
    return max(others) <= _RARE * count and (len(word) > _SYMBOL_LETTERS or others == [1])


def _stripped(value: Any) -> Any:
    return value.strip() if isinstance(value, str) else value


def _folded(value: Any) -> Any:
    return value.strip().casefold() if isinstance(value, str) else value
