import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from scipy.stats import multivariate_normal
from sklearn.linear_model import LogisticRegression, PoissonRegressor

import jaxnn
from benchmarks import nist
from jaxnn.training.loop import one_epoch, start
from jaxnn.training.train import make_job

LM, BR = jaxnn.LevenbergMarquardt, jaxnn.BayesianRegularization
random = np.random.default_rng(0)
X = random.normal(size=(60, 4))
Y = X @ [1.0, -2, 0, 0] + 0.5 + random.normal(0, 0.3, 60)
DESIGN = np.column_stack([np.ones(60), X])  # The bias comes first when parameters are flattened.
LINEAR = jaxnn.Dense(4, 1)


def flat(run):
    return np.asarray(ravel_pytree(run.params)[0])


def test_one_step_solves_the_damped_normal_equations(float64):
    params = LINEAR.init(0)
    w = np.asarray(ravel_pytree(params)[0])
    run = jaxnn.train(LINEAR, params, X, Y, trainer=LM(penalty=2, damping=30), epochs=1)
    slope = DESIGN.T @ (DESIGN @ w - Y) + 2 * w
    np.testing.assert_allclose(
        flat(run), w - np.linalg.solve(DESIGN.T @ DESIGN + 32 * np.eye(5), slope)
    )


def test_it_converges_to_least_squares_and_says_so(float64):
    run = jaxnn.train(LINEAR, LINEAR.init(0), X, Y, trainer=LM())
    assert run.status == "converged"
    np.testing.assert_allclose(flat(run), np.linalg.lstsq(DESIGN, Y)[0], atol=1e-8)


def test_cross_entropy_reaches_the_logistic_regression_optimum(float64):
    net, labels = jaxnn.Dense(4, 3, bias=False), np.digitize(Y, [-1, 1])
    run = jaxnn.train(net, net.init(0), X, labels, trainer=LM(penalty=0.5), loss="cross_entropy")
    expected = LogisticRegression(fit_intercept=False, tol=1e-10).fit(X, labels).coef_
    np.testing.assert_allclose(run.params["weight"], expected, atol=1e-5)


def test_members_have_their_own_damping_and_stop_and_equal_their_solo_runs(float64):
    net, (x, y) = jaxnn.mlp([2, 4, 1]), jaxnn.tasks.xor()  # 17 parameters for 4 residuals
    runs = jaxnn.train_many(net, x, y, seeds=8, trainer=LM(), goal=1e-12)
    assert (runs.status == "goal").all()
    assert len(set(runs.epochs)) > 1
    assert len(set(runs.details["final_damping"])) > 1
    key = jax.random.fold_in(jax.random.key(0), 5)
    solo = jaxnn.train(net, net.init(key), x, y, trainer=LM(), goal=1e-12)
    chex.assert_trees_all_close(solo.params, runs[5].params, atol=1e-8)


def test_a_failed_factorization_in_float32_is_only_a_rejection():
    twins = np.column_stack([X[:, :2], X[:, :2]]) * 1e3
    run = jaxnn.train(LINEAR, LINEAR.init(0), twins, Y, trainer=LM(damping=1e-12))
    best = np.mean((DESIGN[:, :3] @ np.linalg.lstsq(DESIGN[:, :3], Y)[0] - Y) ** 2)
    assert run.loss == pytest.approx(best, rel=1e-2)


def test_the_evidence_of_a_linear_model_is_its_exact_marginal_likelihood(float64):
    run = jaxnn.train(LINEAR, LINEAR.init(0), X, Y, trainer=BR())
    alpha, beta = run.trainer_state.alpha[0], run.trainer_state.beta
    covariance = np.eye(60) / (2 * beta) + DESIGN @ DESIGN.T / (2 * alpha)
    assert run.details["log_evidence"] == pytest.approx(
        multivariate_normal(cov=covariance).logpdf(Y)
    )
    curvatures = beta * np.linalg.eigvalsh(DESIGN.T @ DESIGN)
    gamma = np.sum(curvatures / (curvatures + alpha))
    assert run.details["effective_parameters"] == pytest.approx(gamma)
    assert alpha == pytest.approx(gamma / (2 * flat(run) @ flat(run)), rel=0.01)
    assert beta == pytest.approx((60 - gamma) / (2 * 60 * run.loss), rel=1e-3)


def test_a_triangle_wave_gives_its_noise_and_gamma_levels_off():
    x = np.linspace(-1, 1, 200)
    y = 2 * np.abs((2 * x) % 2 - 1) - 1 + np.random.default_rng(1).normal(0, 0.1, 200)
    found = [
        jaxnn.train_many(
            jaxnn.mlp([1, size, 1]),
            x,
            y,
            seeds=1,
            trainer=BR(),
            epochs=300,
            initializers="nguyen_widrow",
        )[0].details
        for size in (10, 30)
    ]
    assert [each["noise_std"] ** 2 for each in found] == pytest.approx([0.01, 0.01], rel=0.3)
    assert found[1]["effective_parameters"] < 1.3 * found[0]["effective_parameters"] < 31


def test_a_prior_for_each_input_fades_the_useless_ones():
    weights = [
        jaxnn.train(LINEAR, LINEAR.init(0), X, Y, trainer=BR(p)).params["weight"][0]
        for p in ("single", "input")
    ]
    assert jnp.abs(weights[1][2:]).sum() < jnp.abs(weights[0][2:]).sum() / 2


def test_an_exact_fit_with_more_parameters_than_rows_stays_finite():
    run = jaxnn.train(LINEAR, LINEAR.init(0), X[:3], np.zeros(3), trainer=BR())
    assert run.loss < 1e-8
    chex.assert_tree_all_finite(run.details)


@pytest.mark.parametrize(
    "net", [jaxnn.mlp([1, 30, 1]), jaxnn.narx([1, 20, 1])], ids=["mlp", "narx"]
)
def test_memory_never_holds_the_whole_jacobian(net):
    x = np.zeros(300_000)
    job = make_job(net, x, x, "mse", np.float32, epochs=1)
    state = jax.eval_shape(lambda: start(job, LM(), net.init(0)))
    with jax.default_device("cpu"):  # A GPU adds a fixed workspace that is larger than all this.
        program = jax.jit(one_epoch).lower(job, LM(), state).compile()
    used = program.memory_analysis().temp_size_in_bytes
    assert used < len(x) * net.parameter_count * 4 / 5


@pytest.mark.parametrize(
    ("net", "options", "message"),
    [
        (jaxnn.mlp([4, 200, 200, 1]), {}, "41,401 x 41,401 .* Use trainer=jaxnn.Optax"),
        (LINEAR, {"batch_size": 10}, "Leave out batch_size"),
        (jaxnn.Dense(4, 1, "hardlim"), {}, "hard limit"),
        (LINEAR, {"loss": lambda a, t: abs(a - t)}, "needs a likelihood"),
    ],
)
def test_what_the_method_cannot_do_is_refused_at_once(net, options, message, compilations):
    with pytest.raises(ValueError, match=message):
        jaxnn.train_many(net, X, Y, trainer=BR(), **options)
    assert not compilations


@pytest.mark.parametrize("name", ["MGH10", "Thurber"])
def test_it_reaches_nists_certified_sum_from_both_starts(name, shared_data, float64):
    net, x, y, starts, certified = nist.read(shared_data, name)
    assert [nist.with_jaxnn(net, x, y, each) for each in starts] == pytest.approx(
        [certified] * 2, rel=1e-6
    )


@pytest.mark.parametrize("trainer", [LM(), BR()], ids=["lm", "bayesian"])
def test_an_infinite_jacobian_is_divergence(trainer):
    net = jaxnn.mlp([2, 2, 1], jnp.cbrt)  # Infinitely steep at the row (0, 0).
    run = jaxnn.train(net, net.init(0), *jaxnn.tasks.xor(), trainer=trainer)
    assert run.status == "diverged"
    chex.assert_trees_all_equal(run.params, net.init(0))


@pytest.mark.parametrize(("scale", "damping"), [(1, 1e20), (1e-8, 1e-3)])
def test_damping_too_strong_to_show_a_gain_is_not_convergence(scale, damping):
    run = jaxnn.train(LINEAR, LINEAR.init(0), scale * X, Y, trainer=LM(damping=damping))
    assert run.status == "converged"
    assert run.loss == pytest.approx(np.linalg.lstsq(DESIGN, Y)[1][0] / 60, rel=1e-4)


def test_with_validation_the_report_is_that_of_the_kept_epoch(float64):
    net, (x, y) = jaxnn.mlp([1, 8, 1]), jaxnn.tasks.sine(30, periods=2, noise=0.1)
    early = net.apply(jaxnn.train(net, net.init(0), x, y, trainer=BR(), epochs=14).params, x)
    run = jaxnn.train(net, net.init(0), x, y, trainer=BR(), validation=(x, early))
    assert run.best_epoch == 14 < run.epochs
    short = jaxnn.train(net, net.init(0), x, y, trainer=BR(), epochs=14)
    assert run.details == pytest.approx(short.details)


def test_the_noise_is_estimated_even_during_the_burn_in():
    run = jaxnn.train(LINEAR, LINEAR.init(0), X, Y, trainer=BR(), epochs=3)
    unbiased = np.sqrt(np.linalg.lstsq(DESIGN, Y)[1][0] / (60 - 5))
    assert run.details["noise_std"] == pytest.approx(unbiased, rel=0.01)


def test_it_converges_only_once_every_prior_has_settled(float64):
    run = jaxnn.train(LINEAR, LINEAR.init(0), X, Y, trainer=BR("input", tolerance=0.1))
    assert run.status == "converged"
    problem = jaxnn.training.Problem(LINEAR, X, Y[:, None])
    after = BR("input").step(run.params, run.trainer_state, problem).state
    np.testing.assert_allclose(after.alpha, run.trainer_state.alpha, rtol=0.01)


def test_a_likelihood_of_ones_own_reaches_its_optimum_and_has_an_evidence(float64):
    counts = np.random.default_rng(0).poisson(np.exp(X[:, 0] + 1))
    poisson = jaxnn.Loss(
        "poisson", lambda a, t: jnp.sum(jnp.exp(a) - t * a), likelihood=True, inverse_link=jnp.exp
    )
    net = jaxnn.Dense(4, 1, jnp.exp)
    run = jaxnn.train(net, net.init(0), X, counts, trainer=LM(), loss=poisson)
    expected = PoissonRegressor(alpha=0, tol=1e-10).fit(X, counts).predict(X)
    np.testing.assert_allclose(net.apply(run.params, X)[:, 0], expected, rtol=1e-5)
    details = jaxnn.train(net, net.init(0), X, counts, trainer=BR(), loss=poisson).details
    assert 4.5 < details["effective_parameters"] < 5
    assert "noise_std" not in details
