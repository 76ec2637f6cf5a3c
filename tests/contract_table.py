"""The public calls that the contract suite checks. A new function joins by adding a row.

A row is a function of a ``unit`` and of named float arrays. It expresses the arrays in that unit,
makes the call, and converts the answer back, so that the unit must not matter.
"""

import contract
import jax
import jax.numpy as jnp
import numpy as np
from contract import row

import gaussjax as gj
from gaussjax import kernels

TABLE = contract.TABLE


def gaussian(unit, mean, cov):
    return gj.Gaussian(unit * mean, unit**2 * cov)


def moments(unit, gaussian):
    return gaussian.mean / unit, gaussian.cov / unit**2


def model(unit, lengthscale, noise):
    return gj.GP(kernels.Matern52(unit * lengthscale, 2 * unit**2), unit**2 * noise, mean=unit)


def log_unit(unit, weights):
    """What a change of unit takes from the log density of the rows."""
    return (weights > 0).sum().astype(weights.dtype) * float(np.log(unit))


@row
def gaussian_log_prob(unit, mean, cov, x_new):
    return gaussian(unit, mean, cov).log_prob(unit * x_new) + 2 * float(np.log(unit))


@row
def gaussian_sample(unit, mean, cov):
    # Draws differ between precisions, so this undoes the standard normal draws behind them.
    key = jax.random.key(0)
    draws = gaussian(unit, mean, cov).sample(key, 2) / unit
    standard = gj.Gaussian(0 * mean, 1.0).sample(key, 2)
    return jnp.linalg.solve(standard, draws - mean)


@row
def gaussian_marginal(unit, mean, cov):
    return moments(unit, gaussian(unit, mean, cov).marginal([1, 0]))


@row
def gaussian_condition(unit, mean, cov, x_new):
    return moments(unit, gaussian(unit, mean, cov).condition(1, unit * x_new.sum()))


@row
def gaussian_affine(unit, mean, cov, matrix, noise):
    return moments(unit, gaussian(unit, mean, cov).affine(matrix, unit**2 * noise, unit))


@row
def gaussian_observe(unit, mean, cov, x, y, noise, weights):
    prior = gaussian(unit, mean, cov)
    return moments(unit, prior.observe(unit * y, x, unit**2 * noise, weights=weights))


@row
def kernel_matrix(unit, x_new, lengthscale):
    kernel = kernels.Matern32(unit * lengthscale) * kernels.Periodic(period=unit * 3).on(0)
    kernel += kernels.RationalQuadratic(unit) + kernels.Linear(unit**-2)
    return kernel(unit * x_new)


@row
def gp_joint(unit, x_new, lengthscale, noise):
    return moments(unit, model(unit, lengthscale, noise).joint(unit * x_new, noisy=True))


@row
def gp_log_evidence(unit, x, y, weights, lengthscale, noise):
    value = model(unit, lengthscale, noise).log_evidence(unit * x, unit * y, weights=weights)
    return value + log_unit(unit, weights)


@row
def gp_posterior(unit, x, y, weights, x_new, lengthscale, noise):
    posterior = model(unit, lengthscale, noise).condition(unit * x, unit * y, weights=weights)
    prediction = posterior.predict(unit * x_new)
    return (
        posterior.log_evidence + log_unit(unit, weights),
        jnp.stack(prediction.observed_interval(0.9)) / unit,
        prediction.log_prob(unit * x_new[:, 0]) + float(np.log(unit)),
        moments(unit, posterior.joint(unit * x_new)),
    )


@row(rtol=1e-4, rtol32=1e-2)
def fit_gp(unit, x, y, weights, x_new):
    fit = gj.fit_gp(unit * x, unit * y, weights=weights)
    return fit.log_evidence + log_unit(unit, weights), fit.predict(unit * x_new).mean / unit


def with_gaps(x):
    """NaN in place of some entries, chosen by value so that dropping rows changes nothing."""
    return jnp.where((x > 1.2) & (x < 1.7), jnp.nan, x)


@row
def gaussian_other_forms(unit, mean, cov, x_new):
    by_precision = gj.Gaussian.from_precision(unit * mean, cov / unit**2)
    by_factor = gj.Gaussian.from_cholesky(unit * mean, unit * jnp.tril(cov))
    return (
        by_precision.whiten(unit * x_new),
        by_factor.squared_mahalanobis(unit * x_new),
        by_factor.precision * unit**2,
        by_factor.entropy() - 2 * float(np.log(unit)),
    )


@row
def gaussian_singular(unit, mean, x_new):
    line = gj.Gaussian(unit * mean, unit**2 * jnp.outer(x_new[0], x_new[0]), allow_singular=True)
    density = line.log_prob(unit * (mean + x_new[0] / 2)) + float(np.log(unit))
    return density, line.condition(0, unit * mean[1]).mean / unit


@row
def gaussian_geometry(unit, mean, cov, noise):
    centre, radii, axes = gaussian(unit, mean, cov).ellipse(1 - noise)
    return centre / unit, radii / unit, axes


@row
def gaussian_gaps(unit, mean, cov, x_new):
    rows = unit * jnp.where(np.eye(3, 2), jnp.nan, x_new)
    means, variances = gaussian(unit, mean, cov).impute(rows)
    density = gaussian(unit, mean, cov).marginal_log_prob(rows).sum() + 4 * float(np.log(unit))
    return means / unit, variances / unit**2, density


@row
def divergences(unit, mean, cov, lengthscale):
    p, q = gaussian(unit, mean, cov), gaussian(unit, lengthscale, lengthscale)
    return gj.kl_divergence(p, q), gj.wasserstein_distance(p, q) / unit


@row
def heavy_tails(unit, noise, mean, cov, x_new):
    df, log_unit = 20 * noise + 2, float(np.log(unit))
    scatter = unit**2 * (x_new[:, :, None] * x_new[:, None]).sum(0)
    return (
        gj.StudentT(df, unit * mean, unit**2 * cov).log_prob(unit * x_new) + 2 * log_unit,
        gj.Wishart(df, unit**2 * cov).log_prob(scatter) + 6 * log_unit,
        gj.InverseWishart(df, unit**2 * cov).log_prob(scatter) + 6 * log_unit,
    )


@row
def fit_gaussian(unit, x, weights, noise):
    skewed = unit * jnp.cumsum(x, axis=1)
    fits = [gj.fit_gaussian(skewed, weights=weights, shrinkage=s) for s in (noise, "ledoit-wolf")]
    return [moments(unit, fit) for fit in fits]


@row(rtol=1e-8, rtol32=3e-4)
def fit_gaussian_em(unit, weights, x):
    return moments(unit, gj.fit_gaussian_em(unit * with_gaps(x), weights=weights).gaussian)


@row
def conjugate_posteriors(unit, x, weights, mean, cov):
    x, options = unit * x, {"weights": weights}
    both = gj.NormalInverseWishart.weakly_informative(x, **options)
    return (
        moments(unit, gj.mean_posterior(gaussian(unit, mean, cov), x, unit**2 * cov, **options)),
        gj.cov_posterior(gj.InverseWishart(3, unit**2 * cov), x, unit * mean, **options).mean
        / unit**2,
        moments(unit, both.update(x, **options).predictive()),
        both.log_evidence(x, **options) + 2 * weights.sum() * float(np.log(unit)),
    )


@row(rtol=1e-8)
def fuse_sensors(unit, y, x, weights):
    fusion = gj.fuse_sensors(unit * y, x[:, 0] > 0, weights=weights, num_sensors=2)
    return jnp.stack([fusion.estimate, fusion.mean, *fusion.interval(0.9)]) / unit


def widened(x):
    """More columns than rows."""
    known, slopes = jnp.where(jnp.isnan(x), 0, x), np.random.default_rng(0).normal(size=(2, 100))
    return jnp.cos((known[..., None] * slopes.astype(x.dtype)).sum(1)) + 0 * x[:, :1]


@row
def ols(unit, x, y, weights, x_new):
    fit = gj.ols(unit * x, unit * y, weights=weights, robust="HC3")
    interval = jnp.stack(fit.predictive(unit * x_new).observed_interval(0.9)) / unit
    return fit.coef, fit.intercept / unit, fit.p_values, interval


@row
def ridge(unit, x, y, weights, noise):
    fit = gj.ridge_cv(unit * x, unit * y, unit**2 * jnp.stack([noise, 90 * noise]), weights=weights)
    return fit.coef, fit.errors / unit**2, fit.effective_df


@row
def wide_ridge(unit, x, y, weights, noise):
    fit = gj.ridge(unit * widened(x), unit * y, 9 * noise, weights=weights, standardize=True)
    return fit.coef, fit.effective_df


@row
def lasso(unit, x, y, weights, lengthscale, noise):
    fit = gj.lasso(unit * x, unit * y, unit**2 * lengthscale, weights=weights, l2=unit**2 * noise)
    return fit.coef, fit.intercept / unit


@row(slow=True)
def wide_lasso_cv(unit, x, y, weights, noise):
    grid = unit * noise * jnp.array([30, 9], x.dtype)
    fit = gj.lasso_cv(unit * widened(x), unit * y, grid, weights=weights, standardize=True)
    return fit.path.coef, fit.errors / unit**2


@row
def bayesian_update(unit, x, y, weights, mean, cov, noise, x_new):
    rows, prior = (unit * x, unit * y), gj.Gaussian(mean, cov)
    fit = gj.bayesian_regression(*rows, prior, unit**2 * noise, weights=weights)
    fit = fit.update(unit * x_new, unit * x_new[:, 0])
    evidence = fit.log_evidence + log_unit(unit, weights) + 2 * float(np.log(unit))
    return evidence, fit.posterior.cov[1:, 1:], fit.predictive(unit * x_new).latent_std / unit


@row(rtol=1e-5, rtol32=1e-2, slow=True)
def bayesian_evidence(unit, x, y, weights):
    fit = gj.bayesian_regression(unit * x, unit * (y + x.sum(1)), weights=weights, ard=True)
    return fit.coef, fit.noise / unit**2, fit.prior.std


@row(slow=True)
def bases(unit, x, weights, x_new):
    kinds = gj.basis.Polynomial, gj.basis.NaturalSpline, gj.basis.Fourier, gj.basis.Radial
    return [kind.from_data(unit * x, 4, weights=weights)(unit * x_new) for kind in kinds]


def classes(y):
    return jnp.where(jnp.isnan(y), jnp.nan, (y > 0.2) * 1 + (y > 1))


@row
def lda(unit, x, y, weights, x_new, noise):
    options = {"weights": weights, "num_classes": 3}
    fit = gj.lda(unit * x, classes(y), shrinkage=noise, rank=1, **options)
    return fit.predict_log_proba(unit * x_new), fit.transform(unit * x_new)


@row
def rda(unit, x, y, weights, x_new, noise):
    fit = gj.rda(unit * x, classes(y), noise, 2 * noise, weights=weights, num_classes=3)
    gappy = unit * jnp.where(np.eye(3, 2), jnp.nan, x_new)
    return fit.predict_log_proba(unit * x_new), fit.predict_proba(gappy, missing="marginalize")


@row(slow=True)
def other_classifiers(unit, x, y, weights, x_new, noise):
    rows, options = (unit * x, classes(y)), {"weights": weights, "num_classes": 3}
    fits = [fit(*rows, **options) for fit in (gj.bayesian_qda, gj.naive_bayes, gj.diagonal_lda)]
    fits.append(gj.shrunken_centroids(*rows, noise, **options))
    return gj.mutual_information(*rows, **options), [
        fit.predict_proba(unit * x_new) for fit in fits
    ]


@row(slow=True)
def wide_lda(unit, x, y, weights, x_new, noise):
    fit = gj.lda(unit * widened(x), classes(y), shrinkage=4 * noise, weights=weights, num_classes=3)
    return fit.predict_log_proba(unit * widened(x_new))


@row(rtol=1e-6, rtol32=1e-3, slow=True)
def logistic_regression(unit, x, y, weights, x_new, noise):
    fit = gj.logistic_regression(
        unit * x, classes(y), unit**2 * noise, weights=weights, num_classes=3
    )
    return fit.predict_log_proba(unit * x_new)


def used_posterior(unit, gp, x, y, weights, x_new):
    posterior = gp.condition(unit * x, unit * y, weights=weights, capacity=27)
    left_out = posterior.loo().log_prob(
        jnp.pad(unit * y, (0, 27 - len(y))), weights=jnp.pad(weights, (0, 27 - len(y)))
    )
    added = posterior.add(unit * x_new, unit * x_new[:, 0])
    evidence = added.log_evidence + log_unit(unit, weights) + 3 * float(np.log(unit))
    return (
        left_out.sum() + log_unit(unit, weights),
        evidence,
        added.predict(-unit * x_new).latent_std / unit,
    )


@row(slow=True)
def gp_add_and_loo(unit, x, y, weights, x_new, lengthscale, noise):
    return used_posterior(unit, model(unit, lengthscale, noise), x, y, weights, x_new)


@row
def sparse_gp(unit, x, y, weights, x_new, lengthscale, noise, matrix):
    gp = model(unit, lengthscale, noise)
    sparse = gj.SparseGP(gp.kernel, gp.noise, unit * matrix, gp.mean)
    return used_posterior(unit, sparse, x, y, weights, x_new)


@row(slow=True)
def gp_with_a_trend(unit, x, y, weights, x_new, lengthscale, noise):
    gp = model(unit, lengthscale, noise).replace(mean=gj.Trend())
    posterior = gp.condition(unit * x, unit * y, weights=weights)
    predictions = posterior.predict(unit * x_new), *posterior.components(unit * x_new)
    return (
        gp.log_evidence(unit * x, unit * y, weights=weights)
        + log_unit(unit, weights)
        - float(np.log(unit)),
        jnp.stack([part.latent_interval(0.9)[0] for part in predictions]) / unit,
        posterior.trend.std[1:],
    )


@row(rtol=1e-4, rtol32=1e-2, slow=True)
def fit_gp_with_options(unit, x, y, weights, noise):
    def log_prior(gp):
        return -(jnp.log(gp.noise / (unit**2 * noise)) ** 2)

    options = {"bounds": {"lengthscale": (None, 6 * unit * noise)}, "log_prior": log_prior}
    fit = gj.fit_gp(unit * x, unit * y, weights=weights, objective="loo", **options)
    return fit.gp.kernel.lengthscale / unit, fit.gp.noise / unit**2
