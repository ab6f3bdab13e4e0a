"""What the benchmarks share: each contender runs in a process of its own, one after another."""

import importlib.metadata
import math
import multiprocessing
import os
import platform
import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor


def measure(prepare, *arguments, repeats=5):
    """Time `prepare(*arguments)()` in a fresh process.

    `prepare` imports what it needs, and returns a function that does the work, waits for it,
    and may return a dict of further figures. The result has those, the first call's time
    ("cold"), the best later time ("warm") and the peak memory ("peak_mb"): that of the GPU if it
    used one, and otherwise that of the process.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measure_here, prepare, arguments, repeats).result()


def _measure_here(prepare, arguments, repeats):
    work, times = prepare(*arguments), []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        figures = work()
        times.append(time.perf_counter() - start)
    timing = {"cold": times[0], "warm": min(times[1:] or times), "peak_mb": _peak_megabytes()}
    return timing | (figures if isinstance(figures, dict) else {})


def _peak_megabytes():
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        return torch.cuda.max_memory_allocated() / 2**20
    if (jax := sys.modules.get("jax")) and jax.default_backend() == "gpu":
        return jax.local_devices()[0].memory_stats()["peak_bytes_in_use"] / 2**20
    if platform.system() != "Linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    # ru_maxrss would include what the parent held when it started this process.
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 2**10


def geometric_mean(ratios):
    return statistics.geometric_mean(list(ratios))


def print_setting(*packages):
    """The hardware and the versions behind a run."""
    versions = ", ".join(
        f"{name} {importlib.metadata.version(name)}" for name in ("jax", *packages)
    )
    print(
        f"{len(os.sched_getaffinity(0)) if sys.platform == 'linux' else os.cpu_count()} "
        f"{platform.machine()} cores, Python {platform.python_version()}",
        versions,
        sep=", ",
        end="\n\n",
    )


def print_table(rows):
    """A list of dicts, as Markdown."""
    import pandas as pd

    table = pd.DataFrame(rows).map(_cell)
    print(table.to_markdown(index=False, disable_numparse=True), end="\n\n", flush=True)


def _cell(value):
    if not isinstance(value, float):
        return str(value)
    return "" if math.isnan(value) else f"{value:,.0f}" if 100 <= value < 1e9 else f"{value:.3g}"
