import jax
import jax.numpy as jnp
import numpy as np
import pytest
import textbook
from oracles import assert_close
from sklearn.linear_model import ElasticNet, LassoCV

import gaussjax as gj

TALL, WIDE = (60, 20), (30, 120)
CANCELLED = 1e-9  # A small coefficient is the difference of a correlation and the penalty.
shapes = pytest.mark.parametrize("shape", [TALL, WIDE], ids=["tall", "wide"])


def data(rng, shape, kind="plain"):
    """Rows that float32 holds exactly."""
    x = rng.normal(size=shape)
    if kind == "chained":
        for j in range(1, shape[1]):
            x[:, j] = 0.995 * x[:, j - 1] + 0.1 * x[:, j]
    if kind == "alike":
        x = 0.05 * x + rng.normal(size=(len(x), 1))
    y = x[:, :: shape[1] // 4] @ [3, -2, 1.5, 1] + 0.3 * rng.normal(size=len(x))
    x = x * 10 ** rng.uniform(-4, 4, shape[1]) if kind == "scaled" else x + 1e4 * (kind == "far")
    return x.astype("float32").astype(float), y.astype("float32").astype(float)


def certified(x, y, coef, penalty, l2=0.0):
    """The exact solution with the signs of ``coef``, which must meet the optimality conditions."""
    x, y, signs = x - x.mean(0), y - y.mean(), np.sign(np.asarray(coef))
    on, half, exact = signs != 0, np.broadcast_to(penalty, signs.shape) / 2, np.zeros(len(signs))
    norms = np.linalg.norm(x[:, on], axis=0)
    system = (x[:, on].T @ x[:, on] + l2 * np.eye(on.sum())) / norms / norms[:, None]
    exact[on] = np.linalg.solve(system, (y @ x - half * signs)[on] / norms) / norms
    assert (np.sign(exact) == signs).all()
    assert (np.abs((y - x @ exact) @ x) <= half)[~on].all()
    return exact


@shapes
@pytest.mark.parametrize("kind", ["plain", "chained", "alike", "scaled", "far"])
def test_default_settings_reach_the_minimiser_in_both_precisions(rng, shape, kind):
    x, y = data(rng, shape, kind)
    for share in (0.3, 1e-2, 1e-4):
        penalty = share * 2 * np.abs((y - y.mean()) @ (x - x.mean(0))).max()
        fit = gj.lasso(x, y, penalty)
        exact = certified(x, y, fit.coef, penalty) * x.std(0)
        assert_close(fit.coef * x.std(0), exact, atol=CANCELLED)
        assert fit.gap < 1e-12
        single = gj.lasso(x.astype("float32"), y.astype("float32"), penalty)
        assert_close(single.coef * x.std(0), exact, 1e-6, CANCELLED)


@shapes
def test_penalties_by_column_may_be_zero(rng, shape):
    x, y = data(rng, shape, "chained")
    penalty = rng.uniform(1, 9, shape[1]) * (np.arange(shape[1]) > 2)
    fit = gj.lasso(x, y, penalty)
    assert_close(fit.coef, certified(x, y, fit.coef, penalty))
    assert fit.gap < 1e-12


@pytest.mark.parametrize(("l2", "least"), [(0.0, 4), (30.0, 100)])
def test_derivatives_are_those_on_the_support_even_if_it_exceeds_the_rows(rng, l2, least):
    (x, y), penalty = data(rng, WIDE), 1.0
    coef = gj.lasso(x, y, penalty, l2=l2).coef
    assert_close(coef, certified(x, y, coef, penalty, l2))
    on, slope = np.asarray(coef != 0), np.zeros(WIDE[1])
    assert on.sum() >= least
    active = (x - x.mean(0))[:, on]
    slope[on] = -np.linalg.solve(active.T @ active + l2 * np.eye(on.sum()), np.sign(coef[on])) / 2

    def fit(penalty):
        return gj.lasso(x, y, penalty, l2=l2).coef

    assert_close(jax.jacfwd(fit)(penalty), slope)
    assert_close(jax.grad(lambda penalty: fit(penalty).sum())(penalty), slope.sum())


@pytest.mark.quick
def test_elastic_net_matches_scikit_learn(rng):
    (x, y), weights = data(rng, TALL), rng.uniform(0.5, 2, TALL[0])
    peer = ElasticNet(0.2, l1_ratio=0.7, tol=1e-14).fit(x / x.std(0), y)
    fit = gj.lasso(x, y, 2 * 60 * 0.2 * 0.7, l2=60 * 0.2 * 0.3, standardize=True)
    assert_close((fit.coef * x.std(0), fit.intercept), (peer.coef_, peer.intercept_))
    peer = ElasticNet(0.2, l1_ratio=1, tol=1e-14, fit_intercept=False).fit(x, y, weights)
    fit = gj.lasso(x, y, 2 * weights.sum() * 0.2, weights=weights, intercept=False)
    assert_close(fit.coef, peer.coef_)


@shapes
def test_degenerate_data(rng, shape):
    x, y = data(rng, shape)
    x[:, 1], x[:, 2] = 5.0, x[:, 0]
    flat = gj.lasso(x, np.full(len(x), 2.5), 0.5)
    assert (flat.coef.any(), flat.intercept) == (False, 2.5)
    fit = gj.lasso(x, y, 0.5)
    assert fit.coef[1] == 0
    merged = np.append(fit.coef[0] + fit.coef[2], fit.coef[3:])
    assert_close(merged, certified(np.delete(x, [1, 2], 1), y, merged, 0.5))
    assert not gj.lasso(x, y, float(fit.max_penalty)).coef.any()
    assert gj.lasso(x, y, 0.999 * float(fit.max_penalty)).coef.any()


def test_tol_bounds_the_gap_and_the_gap_bounds_the_loss(rng):
    x, y = data(rng, WIDE, "chained")

    def objective(fit):
        return (((y - fit.predict(x)) ** 2).sum() + 5 * np.abs(fit.coef).sum()) / (30 * y.var())

    best = objective(gj.lasso(x, y, 5.0))
    rough, cut = (gj.lasso(x, y, 5.0, tol=1e-2, max_steps=steps) for steps in (10_000, 10))
    assert objective(rough) - best <= rough.gap + 1e-15 <= 1e-2
    assert objective(cut) - best <= cut.gap
    assert (rough.converged, cut.converged) == (True, False)


def test_bad_penalties_are_named(rng):
    x, y = data(rng, WIDE)
    for options, words in [
        ({"penalty": -1.0}, "`penalty` must be finite and not negative"),
        ({"penalty": np.nan}, "`penalty` holds NaN"),
        ({"penalty": 1.0, "l2": -1.0}, "`l2` must be"),
        ({"penalty": [1.0, 2.0]}, r"`penalty` has shape \(2,\)"),
    ]:
        with pytest.raises(ValueError, match=words):
            gj.lasso(x, y, **options)
    with pytest.raises(ValueError, match="penalty is lost"):
        gj.lasso(x, y, 1e-10)


def test_a_path_through_both_working_sets_in_any_order(rng):
    x, y = data(rng, (210, 500), "chained")
    penalties = rng.permutation(np.geomspace(1000, 0.01, 13))
    path = gj.lasso_path(x, y, penalties)
    for coef, penalty in zip(path.coef, penalties, strict=True):
        assert_close(coef, certified(x, y, coef, penalty), atol=CANCELLED)
    assert_close(path.predict(x[:2]), path.intercept[:, None] + path.coef @ x[:2].T)


@pytest.mark.parametrize("shape", [(9000, 8), WIDE], ids=["tall", "wide"])
def test_cross_validation_matches_scikit_learn(rng, shape):
    x, y = data(rng, shape)
    x[0, 1] = 1e6  # One fold holds out nearly all of this column's spread.
    penalties = len(x) * np.geomspace(2, 0.1, 6)
    folds = np.asarray(gj.fold_weights(jax.random.key(0), len(x), 5))
    splits = [(np.flatnonzero(fold), np.flatnonzero(~fold)) for fold in folds]
    peer = LassoCV(alphas=penalties / (2 * len(x)), cv=splits, tol=1e-14, max_iter=10**5).fit(x, y)
    fit = gj.lasso_cv(x, y, penalties)
    errors, spread = peer.mse_path_.mean(1), peer.mse_path_.std(1, ddof=1) / 5**0.5
    assert_close((fit.errors, fit.std_errors, fit.coef), (errors, spread, peer.coef_), 1e-7)
    assert fit.one_se_penalty == penalties[errors <= (errors + spread)[errors.argmin()]].max()


def test_diabetes_knots(reference):
    table = reference.table("diabetes", 1)
    knots = reference.expected("diabetes", "lasso_knot_lambdas")[0]
    path = gj.lasso_path(table.iloc[:, :10], table.y, 2 * np.array(knots))
    reference.check("diabetes", "lasso_knot_coefficients", path.coef)
    residuals = table.y.to_numpy() - path.predict(table.iloc[:, :10])
    reference.check("diabetes", "lasso_knot_rss", (residuals**2).sum(1))
    assert_close(path.max_penalty, 2 * knots[0])


def test_riboflavin_objectives(reference):
    table = reference.table("riboflavin")
    x, y, n = table.iloc[:, 1:], table.y.to_numpy(), len(table)
    for alpha in (0.3, 0.1, 0.03, 0.01):
        fit = gj.lasso(x, y, 2 * n * alpha, standardize=True)
        size = np.abs(fit.coef) @ x.std(ddof=0).to_numpy()
        objective = ((y - fit.predict(x)) ** 2).mean() / 2 + alpha * size
        reference.check("riboflavin", f"objective_alpha_{alpha}", objective)
        reference.check("riboflavin", f"nonzeros_alpha_{alpha}", np.count_nonzero(fit.coef))
    reference.check("riboflavin", "alpha_max", fit.max_penalty / (2 * n))


def table(rng, kind):
    if kind == "units":
        x = rng.normal([5e4, 40, 0.05], [2e4, 10, 0.03], (60, 3))
        x = np.column_stack([x, 1e3 * rng.normal(size=(60, 17))])
        return x, x[:, :3] @ [5e-5, 0.1, 60] + 0.3 * rng.normal(size=60)
    x = rng.normal(size=WIDE if "wide" in kind else TALL)
    y = x[:, :3] @ [3, -2, 1] + (1e-6 if "precise" in kind else 0.1) * rng.normal(size=len(x))
    return x * np.where((np.arange(x.shape[1]) == 0) & ("dollars" in kind), 1e7, 1), y


@pytest.mark.parametrize("kind", ["units", "dollars", "precise", "wide precise", "wide dollars"])
def test_the_default_search_leaves_nothing_below_its_grid(rng, kind):
    x, y = table(rng, kind)
    fit = gj.lasso_cv(x, y)
    around = gj.lasso_cv(x, y, fit.penalty * np.geomspace(1e2, 1e-3, 100))
    assert fit.errors.min() < 1.01 * around.errors.min()
    assert fit.errors.min() < {"units": 0.2, "precise": 4e-12, "wide precise": 1e-11}.get(kind, 0.1)
    assert_close(fit.coef, certified(x, y, fit.coef, float(fit.penalty)), atol=CANCELLED)


def test_each_lane_goes_as_deep_as_it_needs(rng):
    x, y = (np.stack(part) for part in zip(table(rng, "plain"), table(rng, "units"), strict=True))
    fits = jax.vmap(gj.lasso_cv)(x, y)
    assert_close(fits.penalties[0, -1], 1e-3 * fits.max_penalty[0])
    assert_close(fits.errors[1], gj.lasso_cv(x[1], y[1]).errors)


def test_raw_powers_are_fitted_or_refused(rng):
    year, y = rng.integers(1967, 2016, 60) * 1.0, rng.normal(size=60)
    x = np.pad(year[:, None] ** np.arange(1, 5), ((0, 0), (0, 16)))
    cubic = x * (np.arange(20) < 3)
    expected = np.polyval(np.polyfit(year - 1990, y, 3), year - 1990)
    found = gj.lasso(cubic, y, 0.0).predict(cubic)
    assert_close(found, expected, atol=1e-8)  # Terms of 1e6 cancel.
    with pytest.raises(ValueError, match=r"basis\.Polynomial"):
        gj.lasso(x, y, 0.0)


def test_rounds_gain_even_if_proximal_steps_are_too_long(rng, monkeypatch):
    monkeypatch.setattr("gaussjax.regression.lasso.solver.step_size", lambda *_: jnp.array(1.5))
    x = rng.normal(size=(41, 5)) + rng.normal(size=(41, 1))
    y = x @ rng.normal(size=5) + rng.normal(size=41)
    path = gj.lasso_path(x, y)
    for k in (10, 50, 99):
        assert_close(path.predict(x)[k], textbook.lasso(x, y, float(path.penalties[k])))
