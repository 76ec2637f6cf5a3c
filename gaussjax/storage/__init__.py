"""Saving values as ``.npz`` files that describe themselves and hold no code.

A file has one array for each leaf, named by its path, and a JSON text under ``__gaussjax__`` with
the format's version and the tree of types and fields.
"""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gaussjax.storage import archive
from gaussjax.storage.migrations import FORMAT, migrate
from gaussjax.storage.reader import OtherCodeError, Reader
from gaussjax.storage.schema import UnknownError
from gaussjax.storage.writer import OwnCode, Writer


def save(path: str | os.PathLike[str], value: object) -> None:
    """Write any gaussjax value, a batch of them, or a tuple, list or dict of them and of arrays.

    The file replaces any other whole or not at all, and keeps its permissions. Of a user's own
    kernel, function or module, only the arrays and a fingerprint of the code are saved.

    Args:
        path: The file, which by custom ends in ``.npz``.
        value: What to write.

    Examples:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     gj.save(path := pathlib.Path(folder, "belief.npz"), gj.Gaussian(1.0, 4.0))
        ...     gj.load(path)
        Gaussian(mean=[1], cov=[4])
    """
    writer = Writer()
    header = {"format": FORMAT, "value": writer.describe(value, "value")}
    archive.write(Path(path).resolve(), header, writer.arrays)


def load(path: str | os.PathLike[str], like: object = None, *, check_code: bool = True) -> Any:
    """Read what ``save`` wrote. No code in the file is run.

    Args:
        path: The file.
        like: Needed if the value holds your own kernel, function or module: any value with the same
            ones, such as the model that was fitted. Its arrays are not used.
        check_code: Whether to refuse a ``like`` whose code differs from the code that was saved.
            Without the check, its parts are taken in order.

    Examples:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     gj.save(path := pathlib.Path(folder, "belief.npz"), gj.Gaussian(1.0, 4.0))
        ...     gj.load(path)
        Gaussian(mean=[1], cov=[4])
    """
    with open(path, "rb") as file, _as_damage(path):
        header, arrays = archive.read(file)
        if type(version := header["format"]) is not int or version < 1:
            raise ValueError(f"{version!r} is not a format.")
    if version > FORMAT:
        raise ValueError(
            f"{path} has format {version}, and this version of gaussjax reads up to {FORMAT}. "
            "Upgrade gaussjax."
        )
    reader = Reader(arrays, OwnCode.of(like), check_code)
    with _as_damage(path):
        migrate(header["value"], arrays, version)
        return reader.read(header["value"])


@contextlib.contextmanager
def _as_damage(path: object) -> Iterator[None]:
    """One error for all the ways in which zipfile, zlib, NumPy, JSON and JAX reject bad bytes."""
    try:
        yield
    except (OtherCodeError, MemoryError):
        raise
    except UnknownError as error:
        raise ValueError(
            f"{path} holds {error}, which this version of gaussjax does not know. Upgrade "
            "gaussjax. If it is the latest, the file is damaged."
        ) from None
    except Exception as error:
        raise ValueError(f"{path} is truncated, damaged or not a gaussjax file.") from error
