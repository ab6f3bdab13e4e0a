"""The one path from the caller's data to a `Problem`.

`samples` reads, `splits` deals out, `scaling` standardizes, and `layout` pads and masks.
`outliers` and `dependence` look for what would mislead a fit, and `preparation` repairs a table.
"""

from jaxnn._data.tables import Records, Table

__all__ = ["Records", "Table"]
