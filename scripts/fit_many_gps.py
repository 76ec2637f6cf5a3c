"""Fit a Gaussian process to each of many series of different lengths.

An .npz file holds x (series, rows) or (series, rows, d), y (series, rows), and optionally weights
like y. Pad short series with weight 0. Without a file, the series are generated.
"""

import argparse
import time

import jax
import numpy as np

import gaussjax as gj


def generate(count):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, (count, 100))
    y = np.sin(rng.uniform(0.5, 2, (count, 1)) * x) + 0.2 * rng.normal(size=x.shape)
    y[count // 2, 0] = np.nan  # to show how one bad series is reported
    return {"x": x, "y": y, "weights": np.arange(100) < rng.integers(20, 101, (count, 1))}


@jax.jit
@jax.vmap
def fit_each(x, y, weights):
    """Only small results leave a batch, so its n by n matrices are freed."""
    fit = gj.fit_gp(x, y, weights=weights)
    found = vars(fit.gp.kernel) | {"noise": fit.gp.noise, "mean": fit.gp.mean}
    return found | {name: getattr(fit, name) for name in ("log_evidence", "converged", "status")}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help="an .npz file of series")
    parser.add_argument("--series", type=int, default=1000, help="how many to generate")
    parser.add_argument("--batch", type=int, default=250, help="series in memory at once")
    parser.add_argument("--output", help="an .npz file for the fitted values")
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    data = dict(np.load(options.file)) if options.file else generate(options.series)
    if not {"x", "y"} <= set(data):
        parser.error(f"the file needs x and y, but has {', '.join(data)}")
    rows = data["x"], data["y"], data.get("weights", np.ones(data["y"].shape))

    count, parts, start = len(data["y"]), [], time.perf_counter()
    size = min(options.batch, count)
    for first in range(0, count, size):
        index = np.arange(first, first + size) % count  # The last batch wraps, to keep its shape.
        parts.append(jax.device_get(fit_each(*(array[index] for array in rows))))
        print(
            f"{min(first + size, count):,} of {count:,} in {time.perf_counter() - start:.1f} s",
            flush=True,
        )
    fits = jax.tree.map(lambda *arrays: np.concatenate(arrays)[:count], *parts)

    print(f"{fits['converged'].sum():,} converged; median noise {np.nanmedian(fits['noise']):.3g}")
    print(gj.explain(fits["status"]))
    if options.output:
        np.savez(options.output, **fits)


if __name__ == "__main__":
    main()
