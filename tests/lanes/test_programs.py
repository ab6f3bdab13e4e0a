"""Generated programs, with a fixed seed for each, against XLA."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from tests.lanes.agreement import TARGETS, Unsupported, assert_agrees, in_lanes, kernel

LENGTHS = [0, 1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 17]


class Program:
    """Random operations on a pool of arrays. Whole numbers keep every sum exact."""

    def __init__(self, seed, pool, depth=0):
        self.random, self.pool, self.depth = np.random.default_rng(seed), list(pool), depth

    def number(self, low, high):
        return int(self.random.integers(low, high + 1))

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def shape(self, rank):
        return tuple(self.pick(LENGTHS[self.number(0, 5) > 0 :]) for _ in range(rank))

    def array(self, shape=None):
        if shape is None:
            return self.pick([a for a in self.pool[-8:] + self.pool[:4] if a.ndim])
        fitting = [a for a in self.pool if a.shape == tuple(shape)]
        return (
            self.pick(fitting)
            if fitting
            else jnp.resize(self.pick(self.pool[:4]), tuple(map(int, shape)))
        )

    def indices(self, shape=()):
        """Often out of range."""
        return self.array(shape).astype("int32")

    def extend(self, kinds, count):
        for _ in range(count):
            found = getattr(self, self.pick(kinds))(self.array())
            small = [a for a in jax.tree.leaves(found) if a.size < 2000 and a.ndim < 5]
            self.pool += [jnp.clip(a, -99, 99) if self.number(0, 3) == 0 else a for a in small]
        return self

    def elementwise(self, a):
        b, c = self.array(a.shape), self.array(self.pick([(), a.shape]))
        return self.pick([a + b, a - c, jnp.maximum(a, c), jnp.where(a > c, b, -a)])

    def iota(self, a):
        table = self.random.integers(-5, 5, a.shape).astype(a.dtype)
        counted = lax.broadcasted_iota(a.dtype, a.shape, self.number(0, a.ndim - 1))
        return jnp.where(table > 0, a + counted, table)

    def transpose(self, a):
        return jnp.flip(a.transpose(self.random.permutation(a.ndim)), self.pick([(), 0, -1]))

    def broadcast(self, a):
        wider = jnp.expand_dims(a, self.number(0, a.ndim))
        return jnp.broadcast_to(wider, [n if n != 1 else self.number(1, 3) for n in wider.shape])

    def reshape(self, a):
        shape, left = [], a.size
        for _ in range(self.number(0, 2)):
            shape.append(self.pick([n for n in range(1, 20) if left % n == 0]))
            left //= shape[-1]
        return a.reshape(*self.random.permutation([*shape, left]))

    def slice(self, a):
        ends = [
            sorted(self.random.integers(0, n + 1, 2)) if self.number(0, 1) else (0, n)
            for n in a.shape
        ]
        return lax.slice(a, *zip(*ends, strict=True), [self.number(1, 2) for _ in ends])

    def concatenate(self, a):
        axis = self.number(0, a.ndim - 1)
        other = self.array((*a.shape[:axis], *self.shape(1), *a.shape[axis + 1 :]))
        return jnp.concatenate([a, other, self.array(a.shape)][: self.number(2, 3)], axis)

    def pad(self, a):
        edges = [
            (self.number(-(n // 2), 2), self.number(-(n // 2), 2), self.number(0, 2))
            for n in a.shape
        ]
        return lax.pad(a, self.array(()), edges)

    def dynamic_slice(self, a):
        sizes, starts = (
            [self.number(min(1, n), n) for n in a.shape],
            [self.indices() for _ in a.shape],
        )
        part = lax.dynamic_slice(a, starts, sizes)
        return part, lax.dynamic_update_slice(a, part + self.array(sizes), starts[::-1])

    def _place(self, a):
        axis, shape = self.number(0, a.ndim - 1), self.shape(self.number(0, 2))
        count = self.number(1, min(2, a.ndim - axis))
        return (slice(None),) * axis + tuple(self.indices(shape) for _ in range(count))

    def gather(self, a):
        if not a.size:
            return a
        rows = jax.vmap(lambda row, i: row.at[i].get(mode="clip"))
        found = a.at[self._place(a)].get(mode=self.pick(["clip", "fill"]), fill_value=7)
        return found, rows(a, self.indices((len(a), 2))) if a.ndim > 1 else a

    def scatter(self, a):
        if not a.size:
            return a
        place, how = self._place(a), self.pick(["add", "max", "min", "subtract"])
        new = self.array(a[place].shape)
        rows = jax.vmap(lambda row, i, value: row.at[i].set(value))
        found = getattr(a.at[place], how)(new, mode=self.pick(["clip", "drop"]))
        return found, rows(
            a, self.indices(a.shape[:1]), self.array(a.shape[:1])
        ) if a.ndim > 1 else a

    def dot(self, a):
        axes = self.random.permutation(a.ndim).tolist()
        summed, batch = axes[: self.number(0, 2)], axes[2:3]
        shape = [*(a.shape[d] for d in summed + batch), *self.shape(self.number(0, 2))]
        order = self.random.permutation(len(shape))
        b, at = self.array([shape[d] for d in order]), np.argsort(order).tolist()
        numbers = (summed, at[: len(summed)]), (batch, at[len(summed) : len(summed + batch)])
        return jnp.clip(
            lax.dot_general(jnp.clip(a, -99, 99), jnp.clip(b, -99, 99), numbers), -99, 99
        )

    def reduce(self, a):
        axes = tuple(self.random.permutation(a.ndim)[: self.number(1, a.ndim)].tolist())
        a = jnp.clip(a, -99, 99)
        options = [a.sum(axes), a.max(axes, initial=-3), (a > 0).any(axes), (a > -5).all(axes)]
        return self.pick(options).astype(a.dtype)

    def accumulate(self, a):
        axis, backward = self.number(0, a.ndim - 1), bool(self.number(0, 1))
        best = a.argmax(axis).astype(a.dtype) if a.shape[axis] else a
        return self.pick([lax.cumsum, lax.cummax])(jnp.clip(a, -99, 99), axis, backward), best

    def _body(self):
        """A function from some arrays to others of their shapes, which may only change places."""
        seed = self.number(0, 10**6)

        def body(values):
            inner = Program(seed, self.pool + list(values), self.depth + 1)
            inner.extend(KINDS if self.depth < 1 else PLAIN, inner.number(0, 3))
            changed = [inner.array(a.shape) for a in values]
            return [
                jnp.clip(a + b, -99, 99) if inner.number(0, 1) else a
                for a, b in zip(changed, values, strict=True)
            ]

        return body

    def scan(self, a):
        body, start = self._body(), [self.array(), self.array(a.shape[1:]), self.array(a.shape[1:])]

        def step(carry, row):
            *carry, row = body([*carry, row])
            return carry, row

        return lax.scan(step, start, a, reverse=bool(self.number(0, 1)))

    def while_loop(self, a):
        body, limit = self._body(), self.indices() % 4
        start = 0, [a, self.array(a.shape), self.array(())]
        return lax.while_loop(lambda c: c[0] < limit, lambda c: (c[0] + 1, body(c[1])), start)[1]

    def switch(self, a):
        branches = [self._body(), self._body(), list][self.number(0, 1) : self.number(2, 3)]
        return lax.switch(self.indices() % 5 - 1, branches, [a, self.array(a.shape)])


PLAIN = ["elementwise", "iota", "transpose", "broadcast", "reshape", "slice", "concatenate", "pad"]
PLAIN += ["dynamic_slice", "gather", "scatter", "dot", "reduce", "accumulate"]
KINDS = [*PLAIN, "scan", "while_loop", "switch"]


def check_generated(seed, kinds, count):
    random = np.random.default_rng(seed)
    members, dtype = random.choice([1, 3, 9, 19]), random.choice(["float32", "float32", "int32"])

    def arrays(*leading):
        shapes = [random.choice(LENGTHS[1:], random.integers(1, 4)) for _ in range(2)]
        return [random.integers(-9, 10, (*leading, *shape)).astype(dtype) for shape in shapes]

    def function(shared, own):
        return Program(seed, shared + own).extend(kinds, count).pool[4:][-8:]

    assert_agrees(function, arrays(), arrays(members), [TARGETS[seed % len(TARGETS)]], rtol=0)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", KINDS)
def test_each_operation(kind, seed):
    check_generated(100 * KINDS.index(kind) + seed, [kind], 4)


@pytest.mark.parametrize("seed", range(12))
def test_mixed_operations(seed):
    check_generated(seed, KINDS, 8)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12, 80))
def test_more_mixed_operations(seed):
    check_generated(seed, KINDS, 10)


@pytest.mark.parametrize("rows", [33, 211, 600])
def test_long_sums_in_blocks(rows):
    def cost(weights, x, y):
        hidden = jnp.tanh(weights[0] @ x.T)
        return jnp.sqrt(jnp.mean((weights[1] @ hidden - y) ** 2)) + hidden.sum() / rows

    random = np.random.default_rng(rows)
    data = random.normal(size=(rows, 3)), random.normal(size=rows)
    weights = random.normal(size=(5, 40, 3)), random.normal(size=(5, 40))
    weights[0][2, 0, 0] = np.nan
    assert_agrees(lambda data, w: jax.value_and_grad(cost)(w, *data), data, weights, atol=1e-4)


@pytest.mark.parametrize("shape", [(1_000_003,), (700, 1500)])
def test_a_very_long_sum_keeps_its_accuracy(shape):
    x, w = np.full(shape, 0.1, "float32"), np.array([1, 3], "float32")
    found = in_lanes(lambda x, w: jnp.sum(w * x), x, w)
    np.testing.assert_allclose(found, 0.1 * x.size * w, rtol=1e-5)


@pytest.mark.parametrize("count", [2, 3, 5])
def test_gathering_columns(count):
    table, picks = np.arange(40.0).reshape(4, 10), np.arange(6 * count).reshape(3, 2, count) % 10
    assert_agrees(lambda table, own: lax.map(lambda i: table[:, i], own), table, picks)


def test_scratch_memory_does_not_grow_with_the_rows_of_a_gradient():
    def scratch(rows):
        gradient = jax.grad(lambda w, x: jnp.sum((w.T @ jnp.tanh(w @ x)) ** 2))
        x, w = np.ones((4, rows), "float32"), np.ones((1, 16, 4), "float32")
        return kernel.Kernel(lambda x, w: gradient(w, x), x, w, TARGETS[0]).scratch

    assert scratch(100_000) < 2 * scratch(1000) < 200_000


def test_a_lane_that_has_left_a_loop_cannot_hang_an_inner_one():
    def countdown(_, n):
        def inner(n):
            return lax.while_loop(lambda k: k != 0, lambda k: k - 1, n) + n - 1

        return lax.while_loop(lambda n: n > 0, inner, n)

    assert in_lanes(countdown, (), np.array([3, -0.5, 0], "float32")).tolist() == [0, -0.5, 0]


def test_any_member_looks_across_a_vector():
    found = in_lanes(
        lambda _, a: kernel.any_member(a > 0), (), np.arange(-63, 2.0, dtype="float32")
    )
    assert found.tolist() == [False] * 64 + [True]


def test_random_bits_are_those_of_jax():
    def draw(_, seed):
        key = jax.random.key(seed)
        return jax.random.bits(key, (5,)), jax.random.normal(key, (7,))

    assert_agrees(draw, (), np.arange(5, dtype="uint32"))


@pytest.mark.parametrize(
    ("function", "named"),
    [
        (jnp.sort, "sort"),
        (lambda a: jnp.linalg.cholesky(jnp.diag(a)), "lapack|cholesky"),
        (lambda a: a.astype("bfloat16"), "bf16"),
        (lambda a: a * 1j, "complex"),
        (lambda a: lax.reduce_precision(a, 5, 10), "reduce_precision"),
        (lambda a: lax.reduce_window(a, 0.0, lax.add, (2,), (1,), "VALID"), "reduce_window"),
        (lambda a: lax.dot(a, a, precision=lax.DotAlgorithmPreset.F32_F32_F32), "algorithm"),
        (lambda a: jax.pure_callback(np.sin, a, a), "callback|attribute"),
    ],
)
def test_what_is_not_listed_is_refused_by_name(function, named):
    with pytest.raises(Unsupported, match=named):
        in_lanes(lambda _, a: function(a), (), np.ones((2, 4), "float32"))


def test_arrays_of_another_shape_never_reach_native_code():
    compiled = kernel.Kernel(lambda _, a: a + 1, (), np.ones((2, 4), "float32"), TARGETS[0])
    with pytest.raises(ValueError, match="shapes"):
        compiled((), np.ones((2, 3), "float32"))
