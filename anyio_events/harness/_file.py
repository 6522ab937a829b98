"""A locked, private file of lines that only grows. Everything here blocks, and runs in a thread."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

_PRIVATE = 0o600
_APPEND = os.O_RDWR | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)
_open_files: set[LineFile] = set()


class SessionError(Exception):
    """A session's file is damaged, in use, or closed. What the system refuses, a full disk say, is an ``OSError``."""


class SessionLockedError(SessionError):
    """Another :class:`Session`, in this process or another, has the file open."""


def open_to_read(file: Path | int) -> BinaryIO:
    return open(file, "rb", buffering=1 << 18, closefd=isinstance(file, Path))


def read_batches(reader: BinaryIO) -> Iterator[list[bytes]]:
    """A file's lines, as many at a time as stay in the processor's cache."""
    while batch := reader.readlines(1 << 15):
        yield batch


class LineFile:
    """Opening changes nothing in a file that exists. An append is on the disk when it returns, or not at all."""

    def __init__(self, path: Path, *, new: bool = False) -> None:
        self.path = path
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        self._fd = os.open(path, _APPEND | (os.O_EXCL if new else 0), _PRIVATE)
        _open_files.add(self)
        self._size = 0
        self._torn = b""
        self._ends_in_newline = True
        self._written = False
        try:
            if not stat.S_ISREG(os.fstat(self._fd).st_mode):
                raise SessionError(f"{path} is not a regular file")
            if not _lock(self._fd):
                raise SessionLockedError(f"{path} is open in another session; Session.read() needs no lock")
        except BaseException:
            self.close()
            raise

    @classmethod
    def create(cls, path: Path, lines: bytes) -> LineFile:
        """A file that doesn't exist yet. If ``lines`` can't be written, it still doesn't."""
        file = cls(path, new=True)
        try:
            file.append(lines)
        except BaseException:
            file.close()
            with suppress(OSError):
                path.unlink()
            raise
        return file

    def read(self) -> Iterator[list[bytes]]:
        self._size = os.fstat(self._fd).st_size  # should it grow meanwhile, appends are refused
        with open_to_read(self._fd) as reader:
            for batch in read_batches(reader):
                self._ends_in_newline = batch[-1].endswith(b"\n")
                yield batch

    def disown(self, torn: bytes) -> None:
        """Have the first append move ``torn``, the unfinished last line, to a file beside this one."""
        self._torn = torn

    def append(self, lines: bytes) -> None:
        if self not in _open_files:
            raise SessionError(f"{self.path} was opened by the process that forked this one")
        status = os.fstat(self._fd)
        if status.st_size != self._size or not status.st_nlink:
            raise SessionError(f"{self.path} was changed or removed while it was open; open it again")
        try:
            if not self._written:
                self._prepare()
            data = lines if self._ends_in_newline else b"\n" + lines
            try:
                _write(self._fd, data)
            except BaseException:
                # Should this fail too, the size no longer matches, and nothing is written after the torn line.
                with suppress(OSError):
                    os.ftruncate(self._fd, self._size)
                raise
        except OSError as error:
            error.filename = error.filename or str(self.path)
            raise
        self._size += len(data)
        self._ends_in_newline = self._written = True

    def close(self, *, unlock: bool = True) -> None:
        if self in _open_files:
            _open_files.remove(self)
            if unlock and sys.platform != "win32":
                with suppress(OSError):  # a child that was just forked may still share the lock
                    fcntl.flock(self._fd, fcntl.LOCK_UN)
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


def _write(fd: int, data: bytes) -> None:
    rest = memoryview(data)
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
            file.close(unlock=False)

    os.register_at_fork(after_in_child=_leave_to_parent)
