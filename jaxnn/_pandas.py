"""pandas, loaded when it is first used, so that `import jaxnn` stays quick."""

import importlib
from typing import Any


def __getattr__(name: str) -> Any:
    return getattr(importlib.import_module("pandas"), name)
