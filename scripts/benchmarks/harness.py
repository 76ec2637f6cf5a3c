"""Timing contenders side by side, and printing the table."""

import dataclasses
import statistics
import sys
import time
import warnings
from collections.abc import Callable

import jax
import numpy as np

OURS = "gaussjax"


@dataclasses.dataclass
class Contender:
    """One library's way to do a job. ``run`` returns the numbers that must agree."""

    name: str
    run: Callable
    scratch: Callable[[], int] | None = None


@dataclasses.dataclass
class Job:
    """A row of the table. The first contender is ours.

    Each contender comes from a function, so that a peer that is not installed is left out.
    """

    title: str
    target: float
    contenders: list[Callable[[], Contender]]
    rtol: float | None = 1e-6  # None for random draws, which cannot be compared
    once: bool = False  # time only the first call, compilation included
    maximise: bool = False  # answers are scores, and ours must be as high as each peer's
    compare: Callable = lambda answer: answer  # what must agree, which is not timed


def compiled(name, function, *args):
    """A contender that is a JAX function, with its arguments already on the device."""
    args, function = jax.device_put(args), jax.jit(function)
    jax.eval_shape(lambda: function(*args))  # Imports happen here, and are not timed.
    jax.clear_caches()

    def scratch():
        return function.lower(*args).compile().memory_analysis().temp_size_in_bytes

    return Contender(name, lambda: function(*args), scratch)


def plain(name, function, *args):
    """A contender that makes plain calls, on arguments that are already on the device."""
    args = jax.device_put(args)
    return Contender(name, lambda: function(*args))


def peer(name, function, *args):
    """The maker of a contender that runs on the host."""

    def run():
        with warnings.catch_warnings(action="ignore"):
            return function(*args)

    return lambda: Contender(name, run)


def torch_device():
    return "cuda" if jax.default_backend() == "gpu" else "cpu"


def finished(tensor):
    """Wait for a PyTorch result."""
    if tensor.is_cuda:
        import torch

        torch.cuda.synchronize()
    return tensor.detach()


def _timed(contender):
    start = time.perf_counter()
    answer = jax.block_until_ready(contender.run())
    return time.perf_counter() - start, answer


def _flat(answer):
    leaves = [leaf.cpu() if hasattr(leaf, "cpu") else leaf for leaf in jax.tree.leaves(answer)]
    return np.concatenate([np.ravel(np.asarray(leaf)) for leaf in leaves])


def _disagreement(job, ours, theirs):
    """By how much a peer's answer differs, or is better, if that is over the tolerance."""
    error = (theirs - ours if job.maximise else np.abs(theirs - ours)).max()
    return None if error <= job.rtol * np.abs(ours).max() else error


def measure(job, rounds):
    """Print the job's rows, and give the names of the contenders whose answers disagree with ours.

    Contenders take turns, so that they share any drift in the machine.
    """
    contenders, disagreeing = [], []
    for make in job.contenders:
        try:
            contenders.append(make())
        except ModuleNotFoundError as error:
            print(f"{error.name} is not installed", file=sys.stderr)
    firsts, answers = zip(*map(_timed, contenders), strict=True)
    answers = list(map(job.compare, answers))
    samples = [[first] if job.once else [] for first in firsts]
    for _ in range(0 if job.once else rounds):
        for contender, times in zip(contenders, samples, strict=True):
            time.sleep(0.15)  # Let the last contender's worker threads go idle.
            deadline = time.perf_counter() + 0.25
            times.append(_timed(contender)[0])
            while time.perf_counter() < deadline:
                times.append(_timed(contender)[0])
    medians = [statistics.median(times) for times in samples]
    for contender, first, median, answer in zip(contenders, firsts, medians, answers, strict=True):
        note = f" (reaches {_flat(answer)[0]:.3f})" if job.maximise else ""
        if job.rtol is not None and (error := _disagreement(job, _flat(answers[0]), _flat(answer))):
            note += f" DISAGREES by {error:.2g}"
            disagreeing.append(contender.name)
        scratch = f"{contender.scratch() / 1e6:,.1f}" if contender.scratch else ""
        ratio = f"{median / medians[0]:.1f}x"
        if contender is contenders[0] and len(medians) > 1:
            ratio = f"**{min(medians[1:]) / median:.1f}x** (target {job.target:g}x)"
        title = job.title if contender is contenders[0] else ""
        print(
            f"| {title} | {contender.name}{note} | {median * 1e3:,.3f} | {first:.1f} | {scratch} "
            f"| {ratio} |",
            flush=True,
        )
    return disagreeing
