"""Lanes or XLA. The choice goes by sizes and never by a clock, so that a call repeats exactly."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

from jaxnn._checks import counted
from jaxnn._engine import hosts
from jaxnn._engine.devices import is_compiling_off, local_devices
from jaxnn._engine.population import Population
from jaxnn._engine.tiles import cores
from jaxnn._numerics import ceil_div
from jaxnn.training.engine import Engine, xla_is_forced
from jaxnn.training.loop import Job
from jaxnn.training.trainer import Trainer

if TYPE_CHECKING:
    from jaxnn._engine.in_lanes import LaneTiling

# Both are fitted to `python -m benchmarks.engines`.
_LEVEL_AT = 24_000  # Parameters. XLA's products gain with their size, and draw level here.
_XLA_STEP = 1_500  # Weights times rows that lanes get through while XLA only starts a step.
_MOST_SCRATCH = 2**28  # Bytes for each thread.


def choose_engine(
    population: Population, trainers: Trainer, count: int
) -> tuple["LaneTiling | None", Engine]:
    """For `count` members like those of the `population`: their lanes, if any, and the reason."""
    job = population.job
    if obstacle := _obstacle(population.trainers.variants[0]):
        return None, Engine("xla", obstacle)
    from jaxnn._engine.in_lanes import LaneTiling, available_targets

    if not available_targets():
        return None, Engine("xla", "lanes need AVX2 or AVX-512, under Linux")
    target = available_targets()[0]
    if _expected_gain(job, count, target.vector_bytes // job.problem.dtype.itemsize) < 1:
        size = job.problem.net.parameter_count
        members = f"{counted(count, 'member')} of {counted(size, 'parameter')}"
        return None, Engine("xla", f"lanes would be slower for {members}")
    arrays = population.own_data, trainers, population.state
    lanes = LaneTiling.compile((job, np.int32(0)), arrays, target)
    if isinstance(lanes, str):
        return None, Engine("xla", lanes)
    if lanes.kernel.scratch > _MOST_SCRATCH:
        return None, Engine("xla", f"lanes would take {lanes.kernel.scratch >> 20:,} MB a core")
    return lanes, Engine("lanes", f"small networks, {lanes.size} to each {target.name} vector")


def _obstacle(trainer: Trainer) -> str | None:
    if xla_is_forced():
        return "force_xla() asked for it"
    if (platform := local_devices()[0].platform) != "cpu":
        return f"the device is a {platform.upper()}"
    if trainer.full_batch:
        return f"{trainer.name} is not a first-order trainer"
    if is_compiling_off():
        return "compiling is switched off"
    if not (find_spec("llvmlite") and find_spec("jaxnn._lanes")):
        return "lanes are not installed"
    return None


def _expected_gain(job: Job, count: int, lanes: int) -> float:
    """XLA's time over that of lanes. A vector takes as long when half empty, and uses one core."""
    count = ceil_div(count, hosts.host_count(count))
    filled = ceil_div(count, cores()) / (lanes * ceil_div(count, lanes * cores()))
    size = job.problem.net.parameter_count
    # XLA starts anew at each tick, unless there is only one record.
    step = size * (job.rows_per_step if job.rows_per_step > 1 else job.problem.ticks)
    return float(filled * (_LEVEL_AT / size) ** (1 / 3) + _XLA_STEP / step)
