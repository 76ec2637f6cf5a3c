"""Plain calls of the rest of the library. Each table maps a title to our call and the peer's."""

import functools

import jax
import numpy as np
import textbook
from harness import OURS, Job, peer, plain
from interface_jobs import data

import gaussjax as gj

KEY = jax.random.key(0)


def distributions():
    from scipy import stats

    x = data(20_011, 50)[0]
    cov, other, small = np.cov(x.T), np.cov(x[:200].T), np.cov(x[:, :5].T)
    matrices = stats.wishart(9, small).rvs(2003, random_state=0)
    return {
        "Student-t density, 20,011 x 50": (
            (lambda x, loc, cov: gj.StudentT(4.0, loc, cov).log_prob(x), x, x[0], cov),
            ("SciPy", lambda: stats.multivariate_t(x[0], cov, 4.0).logpdf(x)),
        ),
        "Gaussian draws, 20,011 x 50": (
            (lambda loc, cov: gj.Gaussian(loc, cov).sample(KEY, len(x)), x[0], cov),
            ("NumPy", np.random.default_rng(0).multivariate_normal, x[0], cov, len(x)),
        ),
        "Student-t draws, 20,011 x 50": (
            (lambda loc, cov: gj.StudentT(4.0, loc, cov).sample(KEY, len(x)), x[0], cov),
            ("SciPy", lambda: stats.multivariate_t(x[0], cov, 4.0, seed=None).rvs(len(x))),
        ),
        "Wishart density, 2,003 of 5 x 5": (
            (lambda x, scale: gj.Wishart(9.0, scale).log_prob(x), matrices, small),
            ("SciPy", lambda: stats.wishart(9, small).logpdf(matrices.T)),
        ),
        "inverse Wishart draws, 2,003 of 5 x 5": (
            (lambda scale: gj.InverseWishart(9.0, scale).sample(KEY, 2003), small),
            ("SciPy", lambda: stats.invwishart(9, small).rvs(2003)),
        ),
        "Wasserstein distance, d = 50": (
            (gj.wasserstein_distance, gj.Gaussian(0.0, cov), gj.Gaussian(0.0, other)),
            ("NumPy", textbook.wasserstein, cov, other),
        ),
    }


def estimation():
    x, rng = data(20_011, 50)[0], np.random.default_rng(0)
    gappy = np.where(rng.random(x.shape) < 0.1, np.nan, x)
    few, many, cov = gappy[:, :5].copy(), gappy[:2003, :30].copy(), np.cov(x.T)
    sensors = rng.integers(101, size=200_003)
    readings = (1 + sensors / 10) * rng.normal(size=len(sensors))
    prior = gj.NormalInverseWishart(np.zeros(50), 1.0, 52.0, 1.0)
    em = {
        f"EM, a tenth missing, {len(rows):,} x {rows.shape[1]}": (
            (lambda x: gj.fit_gaussian_em(x).gaussian.cov, rows),
            ("NumPy", textbook.em, rows),
        )
        for rows in (few, many)
    }
    return em | {
        "impute, a tenth missing, 20,011 x 50": (
            (lambda belief, x: belief.impute(x)[0], gj.Gaussian(x[0], cov), gappy),
            ("NumPy", textbook.impute, gappy, x[0], cov),
        ),
        "conjugate update, 20,011 x 50": (
            (lambda x: prior.update(x).scale, x),
            ("NumPy", textbook.conjugate_scale, x),
        ),
        "mean_posterior, 20,011 x 50": (
            (lambda *given: gj.mean_posterior(*given).mean, gj.Gaussian(0 * x[0], 1.0), x, cov),
            ("NumPy", textbook.posterior_mean, x, cov),
        ),
        "fuse_sensors, 200,003 readings of 101": (
            (lambda *given: gj.fuse_sensors(*given).estimate, readings, sensors),
            ("SciPy", textbook.fused, readings, sensors),
        ),
    }


def linear_models():
    import statsmodels.api as sm
    from sklearn import discriminant_analysis, linear_model, model_selection, neighbors

    x, y, labels = data(20_011, 50)
    design, fit = sm.add_constant(x), gj.ols(x, y)
    theirs, line = sm.OLS(y, design).fit(), linear_model.LinearRegression().fit(x, y)
    fisher = discriminant_analysis.LinearDiscriminantAnalysis("eigen")
    splitter = model_selection.StratifiedKFold(5, shuffle=True)
    return {
        "OLS with HC3 errors, 20,011 x 50": (
            (lambda x, y: gj.ols(x, y, robust="HC3").std_errors, x, y),
            ("statsmodels", lambda: sm.OLS(y, design).fit(cov_type="HC3").bse),
        ),
        "OLS prediction intervals, 20,011 x 50": (
            (lambda x: fit.predictive(x).observed_interval()[0], x),
            ("statsmodels", lambda: theirs.get_prediction(design).conf_int(obs=True)[:, 0]),
        ),
        "linear predictions, 20,011 x 50": ((fit.predict, x), ("scikit-learn", line.predict, x)),
        "ARD regression, 20,011 x 50": (
            (lambda x, y: gj.bayesian_regression(x, y, ard=True).coef, x, y),
            ("scikit-learn", lambda: linear_model.ARDRegression().fit(x, y).coef_),
        ),
        "shrunken centroids, 20,011 x 50": (
            (lambda x, labels: gj.shrunken_centroids(x, labels, 2.0).means, x, labels),
            (
                "scikit-learn",
                lambda: neighbors.NearestCentroid(shrink_threshold=2.0).fit(x, labels).centroids_,
            ),
        ),
        "Fisher's coordinates, 20,011 x 50": (
            (lambda x, labels: gj.lda(x, labels).transform(x).std(0), x, labels),
            ("scikit-learn", lambda: fisher.fit(x, labels).transform(x).std(0)),
        ),
        "stratified draws of 5 folds, 20,011 rows": (
            (lambda labels: gj.fold_weights(KEY, len(x), 5, labels), labels),
            ("scikit-learn", lambda: list(splitter.split(x, labels))),
        ),
    }


def bases():
    import pywt
    from scipy import interpolate
    from sklearn.metrics import pairwise

    x, y, _ = data(20_011, 3)
    column, knots, signal = x[:, 0].copy(), np.linspace(-6, 6, 18), np.resize(y, 2**18)
    padded, levels = np.pad(knots, 3, "edge"), pywt.wavedec(signal, "db4", "periodization", 18)
    natural = interpolate.CubicSpline(knots, np.eye(18)[:, 1:], bc_type="natural")
    return {
        "cubic spline, 20,011 x 19": (
            (gj.basis.CubicSpline(knots), column),
            (
                "SciPy",
                lambda: interpolate.BSpline.design_matrix(column, padded, 3).toarray()[:, 1:],
            ),
        ),
        "natural spline, 20,011 x 17": (
            (gj.basis.NaturalSpline(knots), column),
            ("SciPy", natural, column),
        ),
        "polynomials, 20,011 x 11": (
            (gj.basis.Polynomial(-6.0, 6.0, 11), column),
            ("NumPy", lambda: np.polynomial.legendre.legvander(column / 6, 11)[:, 1:]),
        ),
        "radial bumps, 20,011 x 37": (
            (gj.basis.Radial(x[:37], 1.0), x),
            ("scikit-learn", pairwise.rbf_kernel, x, x[:37], 0.5),
        ),
        "wavelet transform, 262,144": (
            (lambda y: gj.basis.wavelet_transform(y, 4), signal),
            ("PyWavelets", pywt.wavedec, signal, "db4", "periodization", 18),
        ),
        "inverse wavelet transform, 262,144": (
            (lambda y: gj.basis.inverse_wavelet_transform(y, 4), np.concatenate(levels)),
            ("PyWavelets", pywt.waverec, levels, "db4", "periodization"),
        ),
    }


def processes():
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    (x, y, _), (few, targets, _), wide = data(1013, 3), data(301, 3), data(1013, 50)[0]
    gp, kernel = gj.GP(gj.kernels.RBF(), 0.1), kernels.RBF()
    process = functools.partial(GaussianProcessRegressor, kernel, alpha=0.1, optimizer=None)
    ours, theirs = gp.condition(x, y), process().fit(x, y)
    roomy, factor = gp.condition(x[:-1], y[:-1], capacity=len(x)), theirs.L_[:-1, :-1].copy()
    return {
        "kernel matrix, 1,013 x 50": (
            (gj.kernels.Matern52(7.0), wide),
            ("scikit-learn", kernels.Matern(7.0, nu=2.5), wide),
        ),
        "GP condition and predict, 301 x 3": (
            (lambda x, y: gp.condition(x, y).predict(x).latent_std, few, targets),
            ("scikit-learn", lambda: process().fit(few, targets).predict(few, return_std=True)[1]),
        ),
        "GP joint covariance, 1,013 rows at 301": (
            (lambda x: ours.joint(x).cov, few),
            ("scikit-learn", lambda: theirs.predict(few, return_cov=True)[1]),
        ),
        "GP leave-one-out, 1,013 rows": (
            (lambda: ours.loo().mean,),
            ("SciPy", textbook.gp_loo, theirs.L_, y, theirs.alpha_),
        ),
        "GP add one row to 1,012": (
            (lambda x, y: roomy.add(x, y).log_evidence, x[-1:], y[-1:]),
            ("SciPy", lambda: textbook.gp_add(factor, kernel(x[-1:], x[:-1])[0], 1.1, y)),
        ),
        "GP path draws, 1,013 rows at 2,003": (
            (lambda x: ours.sample_path(KEY)(x), data(2003, 3)[0]),
            ("scikit-learn", theirs.sample_y, data(2003, 3)[0]),
        ),
    }


def jobs(gpu):
    for table in (distributions, estimation, linear_models, bases, processes):
        for title, (ours, theirs) in table().items():
            contenders = [functools.partial(plain, OURS, *ours), peer(*theirs)]
            yield Job(f"Call: {title}", 2, contenders, None if "draws" in title else 1e-2)
