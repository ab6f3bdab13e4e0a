"""Kernels between guard pages: reading or writing past an array would end the process."""

import ctypes
import mmap

import numpy as np
import pytest

import jaxnn
from tests.lanes.agreement import TARGETS, kernel
from tests.lanes.test_programs import KINDS, check_generated
from tests.lanes.test_training import generated_case, use


def guarded(array, side, alignment=1):
    """A copy that touches a page without access, before its start or after its end."""
    page, libc = mmap.PAGESIZE, ctypes.CDLL(None)
    room = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for start in (0, page + room):
        assert libc.mprotect(ctypes.c_void_p(memory.ctypes.data + start), page, 0) == 0
    first = page + (room - array.nbytes) // alignment * alignment * (side == "end")
    copy = memory[first : first + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


@pytest.fixture(params=["start", "end"])
def guard_pages(request, monkeypatch):
    """Scratch memory starts out as NaN, so that reading it unwritten shows too."""
    calls = []

    def run(self, arrays, results, scratch, count, plain=kernel.Kernel._run):
        copies = [[guarded(a, request.param) for a in each] for each in (arrays, results)]
        plain(self, *copies, guarded(np.full_like(scratch, 255), request.param, 64), count)
        for result, copy in zip(results, copies[1], strict=True):
            result[...] = copy
        calls.append(count)

    monkeypatch.setattr(kernel.Kernel, "_run", run)
    yield
    assert calls


@pytest.mark.parametrize("seed", [100, 101])
def test_generated_programs_stay_within_their_arrays(guard_pages, seed):
    check_generated(seed, [*KINDS, *["gather", "scatter", "dynamic_slice"] * 3], 6)


@pytest.mark.parametrize("seed", [0, 2])
def test_training_stays_within_its_arrays(guard_pages, seed, monkeypatch):
    use(monkeypatch, TARGETS[seed // 2 % len(TARGETS)])
    arguments, options = generated_case(seed)
    runs = jaxnn.train_many(*arguments, epochs=2, **options | {"batch_size": 3, "seeds": 19})
    assert np.isfinite(runs.loss).all()
