"""Every Optax optimizer gives what a loop written from Optax's own manual gives."""

import inspect

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from optax import contrib

import jaxnn

X, Y = jaxnn.tasks.circles(12)
NET = jaxnn.Dense(2, 1)
KEY = jax.random.fold_in(jax.random.key(0), 1)
START, STEPS = NET.init(KEY), 5


def cost(params):
    return jnp.mean((X @ params["weight"][0] + params["bias"][0] - Y) ** 2)


def by_hand(optimizer, point=START):
    optimizer = optax.with_extra_args_support(optimizer)

    @jax.jit
    def step(point, state):
        value, grad = jax.value_and_grad(cost)(getattr(point, "fast", point))
        given = {"value": value, "grad": grad, "value_fn": cost}
        if isinstance(state[0], contrib.SophiaState):
            given = {"obj_fn": cost}
        updates, state = optimizer.update(grad, state, point, **given)
        return optax.apply_updates(point, updates), state

    state = optimizer.init(point)
    for _ in range(STEPS):
        point, state = step(point, state)
    if isinstance(state, contrib.ScheduleFreeState):
        return contrib.schedule_free_eval_params(state, point)
    return point


def assert_trains_to(trainer, expected):
    """As the second member of a population, and stopped and resumed on the way."""
    run = jaxnn.train_many(NET, X, Y, trainer=trainer, seeds=4, epochs=3).resume(STEPS - 3)[1]
    chex.assert_trees_all_close(run.params, expected, rtol=2e-3, atol=1e-5)
    assert run.loss == pytest.approx(float(cost(expected)), rel=2e-3)


def every_optimizer():
    for module in (optax, contrib):
        for name, factory in inspect.getmembers(module, inspect.isfunction):
            arguments = inspect.signature(factory).parameters
            needed = {key for key, each in arguments.items() if each.default is each.empty}
            takes_a_rate = "learning_rate" in arguments and needed <= {"learning_rate"}
            if takes_a_rate and not name.startswith("scale_by"):
                quick = name in ("noisy_sgd", "schedule_free_adamw", "sophia", "lbfgs")
                yield pytest.param(factory, id=name, marks=[] if quick else pytest.mark.slow)


@pytest.mark.parametrize("factory", every_optimizer())
def test_each_optimizer_with_a_rate(factory):
    defaults = {name: each.default for name, each in inspect.signature(factory).parameters.items()}
    arguments = {name: value for name, value in defaults.items() if isinstance(value, float)}
    arguments |= {"learning_rate": 0.05} | ({"key": jax.random.key(3)} if "key" in defaults else {})
    assert_trains_to(jaxnn.Optax(factory, **arguments), by_hand(factory(**arguments)))


@pytest.mark.parametrize(
    "optimizer",
    [
        optax.noisy_sgd(0.05, key=jax.random.key(3, impl="rbg")),
        optax.MultiSteps(optax.sgd(0.1), 2),
        optax.inject_hyperparams(optax.adam)(0.05),
        optax.chain(optax.adam(0.05), contrib.reduce_on_plateau(patience=1, rtol=0.5)),
        optax.polyak_sgd(),
        contrib.mechanize(optax.adam(1.0)),
        contrib.split_real_and_imaginary(optax.adam(0.05)),
    ],
    ids=["rbg noise", "accumulating", "injected", "plateau", "polyak", "mechanic", "split"],
)
def test_wrapped_optimizers(optimizer):
    assert_trains_to(optimizer, by_hand(optimizer))


def test_a_schedule_free_optimizer_is_averaged_inside_a_chain_and_a_mask():
    free = contrib.schedule_free_sgd(0.1)
    labels = {"weight": "free", "bias": "frozen"}
    masked = optax.partition({"free": free, "frozen": optax.set_to_zero()}, labels)
    x = z = np.array(START["weight"])
    for t in range(1, STEPS + 1):  # Defazio et al. (2024), equations 3 to 5.
        z = z - 0.1 * jax.grad(cost)(START | {"weight": 0.1 * z + 0.9 * x})["weight"]
        x = (1 - 1 / t) * x + z / t
    assert_trains_to(optax.chain(optax.clip(1e3), masked), START | {"weight": x})


@pytest.mark.parametrize(("opaque", "steps"), [(True, STEPS), (False, STEPS // 2)])
def test_sam_never_answers_with_its_adversarial_point(opaque, steps):
    params = START
    for _ in range(steps):
        uphill = optax.tree.add_scale(params, 0.3, jax.grad(cost)(params))
        params = optax.tree.add_scale(params, -0.1, jax.grad(cost)(uphill))
    assert_trains_to(contrib.sam(optax.sgd(0.1), optax.sgd(0.3), opaque_mode=opaque), params)


def test_lookahead_answers_with_its_slow_weights():
    optimizer = optax.lookahead(optax.sgd(0.1), 2, 0.5)
    assert_trains_to(optimizer, by_hand(optimizer, optax.LookaheadParams.init_synced(START)).slow)


def test_a_factory_that_needs_plain_numbers_is_swept_and_resumed():
    def warmed_up(learning_rate):
        return optax.adam(optax.warmup_cosine_decay_schedule(0.0, learning_rate, 2, 9))

    trainer, rates = jaxnn.Optax(warmed_up, learning_rate=1.0), [0.01, 0.3]
    options = {"trainer": trainer, "seeds": [1], "epochs": STEPS}
    runs = jaxnn.train_many(NET, X, Y, sweep={"learning_rate": rates}, **options)
    for run, rate in zip(runs, rates, strict=True):
        chex.assert_trees_all_close(run.params, by_hand(warmed_up(rate)), rtol=1e-4)
    halted = runs.resume(2, trainer=trainer.with_settings(learning_rate=0))
    chex.assert_trees_all_close(halted.params, runs.params)


def test_a_key_in_the_state_comes_back_as_a_key_and_masks_can_be_arguments():
    run = jaxnn.train(NET, START, X, Y, trainer=optax.noisy_sgd(0.1, key=0), batch_size=5, epochs=2)
    assert jax.dtypes.issubdtype(run.trainer_state[0].rng_key.dtype, jax.dtypes.prng_key)
    arguments = {"learning_rate": 0.1, "weight_decay": 1.0, "mask": {"weight": True, "bias": False}}
    assert_trains_to(jaxnn.Optax(optax.adamw, **arguments), by_hand(optax.adamw(**arguments)))


def test_differential_privacy_is_refused():
    with pytest.raises(ValueError, match="gradient for each example"):
        jaxnn.train(NET, START, X, Y, trainer=contrib.dpsgd(0.1, 1.0, 1.0, 0))
