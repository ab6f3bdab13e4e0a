"""The one path from the caller's data to a `Problem`.

`samples` reads, `splits` deals out, `scaling` standardizes, and `layout` pads and masks.
"""

from jaxnn._data.tables import Records, Table

__all__ = ["Records", "Table"]
