"""Tune a support vector machine on scikit-learn's digits, by expected improvement under a GP."""

import argparse

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import norm
from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

import gaussjax as gj

LOW, HIGH = np.array([-2.0, -7.0]), np.array([4.0, -1.0])  # log10 of C and of gamma
RANDOM_TRIALS = 5


@jax.jit
def propose(key, x, y, weights):
    """Refit to the trials so far, and give the candidate of greatest expected improvement."""
    fit = gj.fit_gp(x, y, weights=weights, bounds={"lengthscale": (0.3, 10)})
    candidates = jax.random.uniform(key, (2000, 2), minval=LOW, maxval=HIGH)
    prediction, best = fit.predict(candidates), jnp.where(weights, y, jnp.inf).min()
    z = (best - prediction.mean) / prediction.latent_std
    gain = prediction.latent_std * (z * norm.cdf(z) + norm.pdf(z))
    return candidates[jnp.argmax(gain)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=30)
    trials = parser.parse_args().trials
    images, digits = load_digits(return_X_y=True)

    # Rows for all the trials exist from the start, with weight 0, so nothing is compiled twice.
    x, y = np.random.default_rng(0).uniform(LOW, HIGH, (trials, 2)), np.full(trials, np.nan)
    for k, key in enumerate(jax.random.split(jax.random.key(0), trials)):
        if k >= RANDOM_TRIALS:
            x[k] = propose(key, x, np.log(y), ~np.isnan(y))
        cost, gamma = 10 ** x[k]
        y[k] = 1 - cross_val_score(SVC(C=cost, gamma=gamma), images, digits, cv=3).mean()
        print(f"trial {k + 1:3d}  C {cost:9.3g}  gamma {gamma:9.3g}  error {y[k]:6.2%}", flush=True)
    print("best: C {:.3g}, gamma {:.3g}, error {:.2%}".format(*10 ** x[y.argmin()], y.min()))


if __name__ == "__main__":
    main()
