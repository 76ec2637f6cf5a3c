"""The sizes at which one way of computing overtakes another, and the choices of backend.

None of them changes an answer beyond rounding. Those for a CPU were measured on two x86 cores, and
those for a GPU on an H200, with the jobs in ``scripts/benchmarks``. Tolerances are part of the
mathematics, and stay beside their formulas.
"""

import jax

WRITE_OUT = True  # whether tiny matrices are written out in scalars; see ``entrywise``
_TINY_SIDE = 8
MOST_ENTRIES = 3 * _TINY_SIDE**2  # of an intermediate array that is written out
MOST_OPERATIONS = 3000  # in scalars; more take too long to compile
ONE_LOOP = 550  # operations that XLA fuses without repeating much of the work
STAGE = 100  # the fewest operations between the points at which a longer program stores its values
UNROLLED_ENTRIES = 24  # of an observation matrix; with more, a loop compiles much sooner

# A program holds memory, and some of the 65,530 maps of it that Linux allows a process.
KEPT_PROGRAMS, KEPT_SEARCHES = 256, 24
COPIED_ENTRIES = 2**19  # by one thread at a time
MOVABLE_ENTRIES = 2**20  # of a device's array, up to which a plain call pads it on the host

FEW_ENTRIES = 4096  # A test of each is then cheaper than a sum or a branch.
GRAM_SCHMIDT_COLUMNS = 32  # With more, the library's QR is much the faster.
MANY_ROWS = 2048  # A scatter matrix of so many is faster to form than to avoid.
MASKED_GROUP_ENTRIES = 2**16  # below which each group reads all the rows, and none are sorted
NORM_BY_PRODUCT = 128  # the side below which a product is cheaper than a branch around it
COLUMNS_AT_ONCE = 16  # of a distance that are written out in one step of a loop
MEAN_SCRATCH = 64  # numbers for each row that a user's mean function is taken to need
STRIP = 128  # the least width of a strip of a triangle; see ``blocks.strips``
GRAM_STRIP = 96  # likewise, for a Gram matrix
CLASS_STRIP = 16  # likewise, where one product serves all the classes
# Counts of logistic coefficients. A Hessian costs about one product with it for every eight.
ALWAYS_FORMED, NEVER_FORMED = 48, 2048
CHEAP_HESSIAN = 1e7  # multiplications, which take under a millisecond


def is_tiny(side: int) -> bool:
    """Whether a matrix of this side is written out, so that its formula should have no loop."""
    return WRITE_OUT and side <= _TINY_SIDE


def on_cpu() -> bool:
    """Whether new work goes to a CPU. ``jax.default_backend`` ignores ``jax.default_device``."""
    device = jax.default_device.value
    return (getattr(device, "platform", device) or jax.default_backend()) == "cpu"


def block_size(width: int) -> int:
    """How many rows to take at a time, if each needs ``width`` numbers of scratch."""
    entries = 2**18 if on_cpu() else 2**28  # a CPU's blocks stay in cache
    width = max(width, 1)
    # Products need some rows to be fast. Beyond 32 MB, each call would fault in fresh pages.
    return max(entries // width, min(1024, 2**22 // width), 1)


def scratch_copies() -> int:
    """How many blocks a derivative's scratch counts for. A GPU's blocks are large."""
    return 1 if on_cpu() else 32


def inverts_in_strips(d: int) -> bool:
    return d >= 2 * STRIP and on_cpu()


def gram_in_strips(n: int, d: int) -> bool:
    return d >= 2 * GRAM_STRIP and n >= 256 and on_cpu()


def tile_count(n: int) -> int:
    """Along a kernel matrix: enough to skip much of it, and few enough for fast products."""
    if on_cpu():
        return max(min(n // 16, 4), min(round(n / 256), 8), 1)
    return max(min(n // 32, 4), 1)


def tiles_at_once(size: int) -> bool:
    """Whether to lay out the work on all tiles at once, which it takes to keep every core busy.

    Large tiles go in turn to bound memory, and so do tiny ones, which come in large batches.
    """
    return 32 <= size <= 128


def penalties_at_once(stored_gram: bool) -> int:
    """How many the lasso solves together. More make faster products, but start further off."""
    return 10 if on_cpu() else 128 if stored_gram else 25


def padded_length(n: int, work: int) -> int:
    """What a plain call pads n rows to, if each takes about ``work`` operations.

    Small tables share one length, and large ones grow by a quarter or a sixteenth at most.
    """
    least = min(_power_of_two_above(2**15 // max(work, 1)), 4096)
    steps_in_an_octave = 1 if n * work <= 2**17 else 4 if n * work <= 2**19 else 16
    step = max(_power_of_two_above(n) // (2 * steps_in_an_octave), 1)
    return max(-(-n // step) * step, least)


def padded_side(n: int) -> int:
    """Likewise where the work is cubic. Beyond 2,048 rows, compiling is the lesser cost."""
    step = max(_power_of_two_above(n) // (8 if n <= 1024 else 16), 32)
    return -(-n // step) * step if n <= 2048 else n


def _power_of_two_above(n: int) -> int:
    return 1 << max(n - 1, 0).bit_length()


def compiler_options(largest_array: int) -> dict[str, str]:
    """For a plain call. Splitting short sums into trees takes a fifth of its compilation."""
    small = largest_array <= 2**16 and on_cpu()
    return {"xla_disable_hlo_passes": "tree_reduction_rewriter"} if small else {}
