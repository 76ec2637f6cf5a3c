"""The ``.npz`` file: writing it whole, and reading it in memory that its size warrants."""

import contextlib
import json
import math
import os
import re
import stat
import uuid
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

MAX_DEPTH = 256  # of the header's brackets, of which a level of a value takes up to four
_HEADER = "__gaussjax__"
_ACCESS_LIST = "system.posix_acl_access"
# ``save`` does not compress, but a file that was zipped again may expand so many times.
_MAX_EXPANSION = 32


def write(path: Path, header: Any, arrays: dict[str, np.ndarray]) -> None:
    """Write a draft beside ``path``, and then give it that name."""
    entries: dict[str, Any] = arrays | {_HEADER: np.array(json.dumps(header).encode())}
    old = path.stat() if path.exists() else None
    mode = 0o666 if old is None else old.st_mode & 0o600
    draft = path.with_name(f".gaussjax.{uuid.uuid4().hex}")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            np.savez(file, **entries)
            file.flush()
            os.fsync(file.fileno())
        if old is not None:
            _copy_permissions(path, old, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _copy_permissions(path: Path, old: os.stat_result, draft: Path) -> None:
    """The owner, group, access list and mode, as far as the system and this user's rights allow."""
    for owner, group in (-1, old.st_gid), (old.st_uid, -1):
        with contextlib.suppress(OSError, AttributeError):
            os.chown(draft, owner, group)
    with contextlib.suppress(OSError, AttributeError):
        os.removexattr(draft, _ACCESS_LIST)  # the folder's default
    mode = stat.S_IMODE(old.st_mode)
    if draft.stat().st_gid == old.st_gid:
        with contextlib.suppress(OSError, AttributeError):
            os.setxattr(draft, _ACCESS_LIST, os.getxattr(path, _ACCESS_LIST))
    else:  # Another group gets what everyone had.
        mode = mode & ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    draft.chmod(mode)


def read(file: IO[bytes]) -> tuple[Any, dict[str, np.ndarray]]:
    """The header and the arrays. Every declared size is checked before it is allocated."""
    with zipfile.ZipFile(file) as archive:
        entries, size = archive.infolist(), os.fstat(file.fileno()).st_size
        if sum(entry.file_size for entry in entries) > _MAX_EXPANSION * size:
            raise ValueError("The entries are far larger than the file.")
        arrays = {entry.filename.removesuffix(".npy"): _array(archive, entry) for entry in entries}
    if len(arrays) < len(entries):
        raise ValueError("Two entries have one name.")
    text = arrays.pop(_HEADER).item()
    return _parsed(text if isinstance(text, str) else text.decode()), arrays


def _array(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> np.ndarray:
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{entry.filename} cannot be expanded a part at a time.")
    with archive.open(entry) as stream:
        if npy.read_magic(stream) != (1, 0):  # Later versions allow headers of gigabytes.
            raise ValueError(f"{entry.filename} is not a plain array.")
        try:
            shape, _, dtype = npy.read_array_header_1_0(stream)
        except MemoryError as error:  # as Python's parser answers deep nesting
            raise ValueError(f"{entry.filename} has no header.") from error
        declared = math.prod(shape) * max(dtype.itemsize, 1)
        if min(shape, default=0) < 0 or declared != entry.file_size - stream.tell():
            raise ValueError(f"{entry.filename} does not have the size that it declares.")
        stream.seek(0)
        return npy.read_array(stream, allow_pickle=False)


def _parsed(text: str) -> Any:
    depth, quoted = 0, False
    for found in re.finditer(r'\\.|["\[\]{}]', text):
        quoted ^= (mark := found[0]) == '"'
        depth += 0 if quoted else (mark in "[{") - (mark in "]}")
        if depth > MAX_DEPTH:
            raise ValueError("The header is nested too deeply.")
    return json.loads(text)
