"""A run's folder, and how it is replaced in one step.

Each part is written under a name that holds its checksum, so it never touches a part of the earlier run. Then the
index, which lists the parts, is renamed into place. Whenever the process dies, the index names one whole run.
"""

import hashlib
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import orjson
from filelock import FileLock, Timeout

from pdesym.errors import PdesymError

FORMAT = 2
INDEX = "run.json"
FIGURE = "figure.png"
REPORT = "report.html"
PAUSES = 0.01, 0.05, 0.2, 0.5, 1.0
"""Seconds between the attempts at a rename."""
_LOCK = ".pdesym-lock"
_PARTIAL = ".pdesym-partial-"
_PART = re.compile(r"(spec|weights|models|history|data\d+)-[0-9a-f]{16}\.\w+")


class OccupiedError(PdesymError):
    """The folder holds something that must not be written over."""


def holds_run(path: Path) -> bool:
    """Whether pdesym stored a run here, which may since have been damaged."""
    if not (path / INDEX).is_file():
        return False
    with (path / INDEX).open("rb") as file:
        return b'"pdesym"' in file.read(64) or any(_PART.fullmatch(entry.name) for entry in path.iterdir())


def numbered(stem: str, suffix: str) -> Iterator[Path]:
    """heat.run, heat-2.run, heat-3.run and so on."""
    return (Path(f"{stem}-{number}{suffix}" if number > 1 else f"{stem}{suffix}") for number in count(1))


@contextmanager
def claim(path: Path, overwrite: bool) -> Iterator[Path]:
    """Hold a folder for writing a run, against other processes too. If none is stored, it is left as it was."""
    _require_free(path, overwrite)
    is_new = not path.exists()
    lock = FileLock(path / _LOCK, timeout=0)
    try:
        path.mkdir(parents=True, exist_ok=True)
        if _has_locks(path):
            lock.acquire()
    except Timeout:
        raise OccupiedError(f"another solve is writing to {path}; choose another folder") from None
    except OSError as error:
        raise PdesymError(f"cannot write to {path}: {error.strerror}; choose another folder") from None
    try:
        if holds_run(path):
            _require_free(path, overwrite)
        yield path
    finally:
        is_unused = not (path / INDEX).exists()
        lock.release()
        with suppress(OSError):
            if is_unused:
                (path / _LOCK).unlink(missing_ok=True)
            if is_unused and is_new:
                path.rmdir()


def _has_locks(path: Path) -> bool:
    """Some network file systems have none. A lock by a file's mere presence would outlive a killed solve."""
    if sys.platform == "win32":
        return True
    import fcntl

    with (path / _LOCK).open("ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return True


@contextmanager
def claim_fresh(stem: str) -> Iterator[Path]:
    """Claim the first free one of STEM.run, STEM-2.run and so on."""
    with ExitStack() as stack:
        for path in (path for path in numbered(stem, ".run") if not os.path.lexists(path)):
            with suppress(OccupiedError):
                stack.enter_context(claim(path, overwrite=False))
                break
        yield path


def _require_free(path: Path, overwrite: bool) -> None:
    if holds_run(path):
        if not overwrite:
            raise OccupiedError(f"{path} holds an earlier run; choose another folder, or ask to overwrite or resume it")
    elif path.exists() and not (path.is_dir() and all(e.name == _LOCK or _is_ours(e) for e in path.iterdir())):
        raise OccupiedError(
            f"{path} exists and is not a run, so it is never written over; choose a new or empty folder"
        )


def _is_ours(entry: Path) -> bool:
    return entry.name.startswith(_PARTIAL) or bool(_PART.fullmatch(entry.name))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary file with the same suffix, which takes the place of `path` once it is whole and on the disk."""
    partial = path.with_name(_PARTIAL + path.name)
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        _rename(partial, path)
    finally:
        _discard([partial])
    with suppress(OSError):  # Windows and some network file systems cannot sync a folder.
        descriptor = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _rename(source: Path, target: Path) -> None:
    """On Windows a reader or a virus scanner blocks that for as long as it has the target open."""
    for pause in PAUSES:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    source.replace(target)


def _discard(files: Iterable[Path]) -> None:
    """What cannot be deleted now is deleted by a later save."""
    for file in files:
        with suppress(OSError):
            file.unlink()


def _stored_name(name: str, content: bytes) -> str:
    return name.replace(".", f"-{hashlib.sha256(content).hexdigest()[:16]}.")


def commit(path: Path, entries: Mapping[str, Any], parts: Mapping[str, bytes]) -> None:
    """Replace the run in a claimed folder. Files that the user put beside it stay."""
    names = {name: _stored_name(name, content) for name, content in parts.items()}
    index = {"pdesym": "run", "format": FORMAT, **entries, "parts": names}
    files = {path / names[name]: content for name, content in parts.items()}
    added = [file for file in files if not file.exists()]
    # Those of the earlier solution must never stand beside the new one, and come back if that cannot be stored.
    pictures = {path / name: path / f"{_PARTIAL}earlier-{name}" for name in (FIGURE, REPORT)}
    text = orjson.dumps(index, option=orjson.OPT_INDENT_2 | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE)
    try:
        for file, content in files.items():
            if file in added or file.read_bytes() != content:
                with replacing(file) as partial:
                    partial.write_bytes(content)
        with replacing(path / INDEX) as partial:
            partial.write_bytes(text)
            for picture, hidden in pictures.items():
                with suppress(OSError):
                    picture.replace(hidden)
    except OSError as error:
        _discard(added)
        for picture, hidden in pictures.items():
            with suppress(OSError):
                hidden.replace(picture)
        raise PdesymError(f"cannot store the run in {path}: {error.strerror}; what it held before is kept") from None
    _discard([*pictures, *(entry for entry in path.iterdir() if _is_ours(entry) and entry not in files)])


def damaged(path: Path, cause: str) -> PdesymError:
    return PdesymError(f"the run in {path} is damaged: {cause}; restore it from a copy, or solve again")


def read(path: Path) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The index and the checked parts. A solve may be writing checkpoints there meanwhile."""
    index = _index(path)
    try:
        parts = {name: (path / stored).read_bytes() for name, stored in index["parts"].items()}
    except FileNotFoundError as error:
        if _index(path) != index:
            return read(path)
        raise damaged(path, f"{Path(error.filename).name} is missing") from None
    for name, content in parts.items():
        if _stored_name(name, content) != index["parts"][name]:
            raise damaged(path, f"{index['parts'][name]} was changed or cut short")
    return index, parts


def _index(path: Path) -> dict[str, Any]:
    if not holds_run(path):
        cause = f"it has no {INDEX} of pdesym's" if path.is_dir() else "it is a file" if path.exists() else "not found"
        raise PdesymError(f"{path} is not a stored run: {cause}; name the folder that `pdesym solve` wrote")
    try:
        index: dict[str, Any] = orjson.loads((path / INDEX).read_bytes())
        if index["format"] > FORMAT:
            fix = f"this pdesym reads format {FORMAT}, so upgrade it"
            raise PdesymError(f"the run in {path} has format {index['format']}, from a later pdesym; {fix}")
        if all(map(_PART.fullmatch, index["parts"].values())):
            return index
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise damaged(path, f"{INDEX} cannot be read")
