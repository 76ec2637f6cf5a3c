"""Time gaussjax beside its peers, and print a Markdown table.

The peers come with the `benchmarks` extra. Run this while the machine is otherwise idle.
"""

import argparse
import re

import gp_jobs
import jax
from harness import measure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run the jobs whose title matches")
    parser.add_argument("--rounds", type=int, default=5, help="turns that each library gets")
    options = parser.parse_args()

    jax.config.update("jax_enable_x64", True)
    gpu = jax.default_backend() == "gpu"
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}\n")
    print("| Job | Library | Median, ms | First call, s | Scratch, MB | Ratio |")
    print("|---|---|--:|--:|--:|--:|")
    for job in gp_jobs.jobs(gpu):
        if re.search(options.pattern, job.title):
            jax.clear_caches()
            measure(job, options.rounds)


if __name__ == "__main__":
    main()
