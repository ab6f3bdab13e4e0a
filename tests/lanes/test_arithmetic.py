"""Each elementwise operation, on every pair of awkward numbers."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.lanes.agreement import assert_agrees, each_target, in_lanes

FLOATS = ["float32", "float64"]
INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
COMPARISONS = [lax.eq, lax.ne, lax.lt, lax.le, lax.gt, lax.ge, lax.max, lax.min]


@pytest.fixture(autouse=True)
def with_64_bits():
    with jax.enable_x64(True):
        yield


def awkward(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype in FLOATS:
        info = np.finfo(dtype)
        sizes = [
            0,
            info.tiny,
            1e-8,
            0.5,
            1,
            1.5,
            2.5,
            3,
            200.7,
            2**31,
            2**32,
            1e19,
            info.max,
            np.inf,
        ]
        return np.array([np.nan, *sizes, *np.negative(sizes)], dtype)
    info = np.iinfo(dtype)
    small = np.array([0, 1, 2, 7, info.bits - 1, info.bits, 100, -1, -2, -7]).astype(dtype)
    return np.r_[small, np.array([info.min, info.min + 1, info.max], dtype)]


def pairs(dtype):
    return tuple(np.array(list(itertools.product(awkward(dtype), repeat=2))).T)


def on_members_and_on_shared(functions, dtype, **tolerances):
    """Values that all members share take another route, as plain numbers."""

    def apply(shared, own):
        return [{f.__name__: f(*pair) for f in functions} for pair in (shared, own)]

    a, b = pairs(dtype)
    rows = len(awkward(dtype))
    assert_agrees(apply, (a, b), (a.reshape(rows, -1), b.reshape(rows, -1)), **tolerances)


def unary(*functions):
    def of_first(function):
        def apply(a, b):
            return function(a)

        apply.__name__ = function.__name__
        return apply

    return list(map(of_first, functions))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap_divide_and_shift_as_in_xla(dtype):
    shifts = [lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic]
    bits = [lax.bitwise_and, lax.bitwise_or, lax.bitwise_xor, *unary(lax.bitwise_not)]
    sums = [lax.add, lax.sub, lax.mul, lax.div, lax.rem, *unary(lax.neg, lax.sign, jnp.abs)]
    on_members_and_on_shared([*sums, *shifts, *bits, *COMPARISONS], dtype)


def test_booleans():
    bits = [jnp.add, jnp.multiply, lax.bitwise_xor, *unary(lax.bitwise_not)]
    on_members_and_on_shared([*bits, *COMPARISONS], "bool")


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_arithmetic_is_exact(dtype):
    def clamp(a, b):
        return lax.clamp(b, a, jnp.ones_like(a))

    def round_even(a):
        return lax.round(a, lax.RoundingMethod.TO_NEAREST_EVEN)

    def sign_of_zero(a, b):
        return [jnp.signbit(c) & (c == 0) for c in (-a, a * b, lax.sign(a), lax.abs(a), a + b)]

    exact = unary(lax.neg, lax.abs, lax.sign, lax.floor, lax.ceil, lax.round, round_even)
    exact += [lax.add, lax.sub, lax.mul, lax.div, lax.rem, *unary(lax.sqrt, lax.is_finite)]
    on_members_and_on_shared([*exact, clamp, sign_of_zero, *COMPARISONS], dtype, rtol=0)


@pytest.mark.parametrize("dtype", FLOATS)
def test_functions_at_their_edges(dtype):
    own = [lax.exp, lax.expm1, lax.log, lax.log1p, lax.tanh, lax.rsqrt, lax.logistic, lax.cbrt]
    borrowed = [lax.sin, lax.cos, lax.tan, lax.erf, lax.sinh, lax.atan, lax.asinh, lax.erf_inv]
    borrowed += [jnp.log2, jnp.exp2]
    functions = [lax.pow, lax.atan2, *unary(*own, *borrowed)]
    info = np.finfo(dtype)
    on_members_and_on_shared(functions, dtype, rtol=100 * info.eps, atol=2 * info.tiny)


@pytest.mark.parametrize("dtype", ["bool", *INTEGERS, *FLOATS])
def test_casts_saturate_and_wrap_as_in_xla(dtype):
    def casts(shared, own):
        kinds = ["bool", *INTEGERS, *FLOATS]
        return [{kind: lax.convert_element_type(a, kind) for kind in kinds} for a in (shared, own)]

    assert_agrees(casts, awkward(dtype), awkward(dtype), rtol=0)


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_total_order_and_masks(dtype):
    def place(a, b):
        return jnp.searchsorted(np.sort(awkward(dtype)), a, method="compare_all")

    def masked(a, b):
        return (a > 0) * b

    on_members_and_on_shared([place, masked], dtype, rtol=0)


def test_subnormal_numbers_count_as_zero_only_inside_a_kernel():
    tiny = np.full(3, np.finfo("float32").tiny)
    assert not in_lanes(lambda _, a: a * np.float32(0.25), (), tiny).any()
    assert (tiny / 4 > 0).all()


@each_target
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("name", "units"), [("exp", 1.5), ("expm1", 2.5), ("log", 1.5), ("log1p", 1.5), ("tanh", 5.5)]
)
def test_elementary_functions_stay_within_a_few_units_in_the_last_place(name, units, dtype, target):
    random, info = np.random.default_rng(0), np.finfo(dtype)
    anywhere = np.frombuffer(random.bytes(100_000 * info.bits // 8), dtype)
    usual = [random.uniform(-top, top, 50_000) for top in (1, 3, 20, 0.7 * info.maxexp)]
    x = np.concatenate([anywhere, *usual], dtype=dtype)
    x = x[np.isfinite(x) & (np.abs(x) >= info.tiny)]
    found = in_lanes(lambda _, a: getattr(lax, name)(a), (), x, target)
    with np.errstate(all="ignore"):
        exact = getattr(np, name)(x.astype(np.longdouble))
        rounded = exact.astype(dtype)
        errors = np.abs(found - exact) / np.spacing(np.abs(rounded))
    normal = np.isfinite(rounded) & (np.abs(rounded) >= info.tiny)
    assert errors[normal].max() <= units
    np.testing.assert_allclose(found[~normal], rounded[~normal], atol=info.tiny)


@each_target
def test_tanh_reaches_one_and_never_passes_it(target):
    first, last = np.array([7, 10], "float32").view("int32")
    found = in_lanes(
        lambda _, a: jnp.tanh(a), (), np.arange(first, last, dtype="int32").view("float32"), target
    )
    assert found.max() == found[-1] == 1
