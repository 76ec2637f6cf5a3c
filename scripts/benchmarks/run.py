"""Time gaussjax beside its peers, and print a Markdown table. It fails if answers disagree.

The peers come with the `benchmarks` extra. Run this while the machine is otherwise idle.
"""

import argparse
import itertools
import re
import sys

import call_jobs
import classifier_jobs
import gaussian_jobs
import gp_jobs
import interface_jobs
import jax
import limit_jobs
import regression_jobs
import workload_jobs
from harness import measure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run the jobs whose title matches")
    parser.add_argument("--rounds", type=int, default=5, help="turns that each library gets")
    parser.add_argument("--dtype", default="float32", help="of densities and batched operations")
    parser.add_argument("--without", nargs="*", default=[], help="slow peers to leave out")
    options = parser.parse_args()

    jax.config.update("jax_enable_x64", True)
    gpu = jax.default_backend() == "gpu"
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}\n")
    print("| Job | Library | Median, ms | First call, s | Scratch, MB | Ratio |")
    print("|---|---|--:|--:|--:|--:|")
    families = gp_jobs, workload_jobs, regression_jobs, classifier_jobs, interface_jobs, call_jobs
    others = (family.jobs(gpu) for family in (*families, limit_jobs))
    failures = []
    for job in itertools.chain(gaussian_jobs.jobs(gpu, options.dtype), *others):
        if re.search(options.pattern, job.title):
            jax.clear_caches()
            job.contenders = [
                make
                for make in job.contenders
                if getattr(make, "__name__", "") not in options.without
            ]
            failures += [f"{job.title}: {name}" for name in measure(job, options.rounds)]
    if failures:
        sys.exit("\n".join(["These answers disagree with ours:", *failures]))


if __name__ == "__main__":
    main()
