"""A session in a locked, private file that only grows. Everything here blocks, and runs in a thread."""

import codecs
import json
import logging
import os
import stat
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from ._entries import has_more_json, parse_line
from ._large_lines import LARGE
from ._store import SessionConflictError, SessionError, SessionLockedError, SessionStore

_PRIVATE = 0o600
_APPEND = os.O_RDWR | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)
_BUFFER = 256 * 1024
_HEADER_START = b'{"type":"session"'

_logger = logging.getLogger("anyio_events")
_open_files: set[FileStore] = set()


class FileStore(SessionStore):
    """Opening changes nothing in a file that exists. An append is on the disk when it returns, or not at all.

    With ``new``, the file must not exist yet, and if nothing could be written to it, it is removed again.
    """

    def __init__(self, path: Path, *, new: bool = False) -> None:
        self.path = path.absolute()
        self._new = new
        self._fd = -1
        self._size = 0
        self._torn = b""  # a last line that a crash cut short, which the first append moves to a file beside this one
        self._ends_in_newline = True
        self._written = False

    def __str__(self) -> str:
        return str(self.path)

    def read(self) -> list[bytes]:
        self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
        self._fd = os.open(self.path, _APPEND | (os.O_EXCL if self._new else 0), _PRIVATE)
        _open_files.add(self)
        if not stat.S_ISREG(os.fstat(self._fd).st_mode):
            raise SessionError(f"{self.path} is not a regular file")
        if not _lock(self._fd):
            raise SessionLockedError(f"{self.path} is open in another session; Session.read() needs no lock")
        self._size = os.fstat(self._fd).st_size  # should it grow meanwhile, appends are refused
        with open(self._fd, "rb", _BUFFER, closefd=False) as file:
            lines = list(self._whole_lines(file))
        if self._torn:
            _logger.warning("%s ends in an unfinished line; the next write moves it to %s.torn", self, self)
        return lines

    def read_without_lock(self) -> list[bytes]:
        with self.path.open("rb", _BUFFER) as file:
            return list(self._whole_lines(file))

    def _whole_lines(self, file: BinaryIO) -> Iterator[bytes]:
        has_header = False
        for number, (saved, has_newline) in enumerate(_lines(file)):
            self._ends_in_newline = has_newline
            line = saved if number else saved.removeprefix(codecs.BOM_UTF8)
            if not has_newline and _is_torn(line, has_header):
                self._torn = saved
                return
            line = line.rstrip()
            has_header = has_header or bool(line)
            yield line

    def append(self, lines: Sequence[bytes], position: int) -> None:
        if self not in _open_files:
            raise SessionError(f"{self.path} was opened by the process that forked this one")
        status = os.fstat(self._fd)
        if status.st_size != self._size or not status.st_nlink:
            raise SessionConflictError(f"{self.path} was changed or removed while it was open; open it again")
        try:
            if not self._written:
                self._prepare()
            pieces = [b"" if self._ends_in_newline else b"\n", b"\n".join(lines), b"\n"]
            if len(pieces[1]) < LARGE:  # A large line is not copied just to save two system calls.
                pieces = [b"".join(pieces)]
            try:
                _write(self._fd, *pieces)
            except BaseException:
                # Should this fail too, the size no longer matches, and nothing is written after the torn line.
                with suppress(OSError):
                    os.ftruncate(self._fd, self._size)
                raise
        except OSError as error:
            error.filename = error.filename or str(self.path)
            raise
        self._size += sum(map(len, pieces))
        self._ends_in_newline = self._written = True

    def close(self) -> None:
        if self not in _open_files:
            return
        if sys.platform != "win32":
            with suppress(OSError):  # a child that was just forked may still share the lock
                fcntl.flock(self._fd, fcntl.LOCK_UN)
        self.close_descriptor()
        if self._new and not self._written:
            with suppress(OSError):
                self.path.unlink()

    def close_descriptor(self) -> None:
        _open_files.remove(self)
        os.close(self._fd)

    def _prepare(self) -> None:
        if self._torn:
            aside = os.open(f"{self.path}.torn", _APPEND, _PRIVATE)
            try:
                _write(aside, self._torn + b"\n")
            finally:
                os.close(aside)
        if sys.platform != "win32":
            # Neither is possible in every folder and file system, and the data is worth more than both.
            with suppress(OSError):
                os.fchmod(self._fd, _PRIVATE)
            with suppress(OSError):
                _sync_folder(self.path.parent)
        if self._torn:
            os.ftruncate(self._fd, self._size - len(self._torn))
            self._size -= len(self._torn)
            self._torn, self._ends_in_newline = b"", True


def _lines(file: BinaryIO) -> Iterator[tuple[bytes, bool]]:
    """Each line without its line ending, and whether it had one.

    A large line is read in pieces and joined. That lets other threads run, which cutting off its ending would not.
    """
    pieces: list[bytes] = []
    while (piece := file.readline(LARGE)).endswith(b"\n") or len(piece) == LARGE:
        if not piece.endswith(b"\n"):
            pieces.append(piece)
        elif pieces:
            line, pieces = b"".join([*pieces, piece.rstrip()]), []
            yield line, True
        else:
            yield piece.rstrip(), True
    # The file ended. Should it have more by now, that is the rest of this line, from a writer in the middle of it.
    if last := b"".join([*pieces, piece]):
        yield last, False


def _is_torn(line: bytes, has_header: bool) -> bool:
    """Whether a last line, which has no newline, is the start of one that we were writing."""
    if not line.strip() or not (has_header or _HEADER_START.startswith(line[: len(_HEADER_START)])):
        return False
    try:
        parse_line(line)
    except (ValueError, RecursionError) as error:
        return isinstance(error, json.JSONDecodeError | UnicodeDecodeError) and not has_more_json(error)
    return False


def _write(fd: int, *pieces: bytes) -> None:
    for piece in pieces:
        rest = memoryview(piece)
        while rest:
            rest = rest[os.write(fd, rest) :]
    os.fsync(fd)


def _sync_folder(folder: Path) -> None:
    """A new file survives a power cut only if its name does."""
    fd = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


if sys.platform == "win32":
    import msvcrt

    def _lock(fd: int) -> bool:
        # Locks here also stop readers, so take a byte that no file will reach.
        os.lseek(fd, 1 << 40, os.SEEK_SET)
        try:
            msvcrt.locking(fd, msvcrt.LK_NBLCK, 1)
        except PermissionError:
            return False
        os.lseek(fd, 0, os.SEEK_SET)
        return True

else:
    import fcntl

    def _lock(fd: int) -> bool:
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def _leave_to_parent() -> None:
        """A forked child, such as a worker of multiprocessing, would hold its parent's locks while it lived."""
        for file in list(_open_files):
            file.close_descriptor()

    os.register_at_fork(after_in_child=_leave_to_parent)
