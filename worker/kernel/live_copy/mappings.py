"""Moves a live copy's mapped files and shared memory off its original's, at the same addresses."""

import contextlib
import ctypes
import errno
import mmap
import os
import re
from typing import NamedTuple

from .descriptors import OwnFiles, open_nameless

_MAP_FIXED = 0x10
_REMAP_TO_ADDRESS = 3  # MREMAP_MAYMOVE | MREMAP_FIXED
_FAILED = ctypes.c_void_p(-1).value
_PAGE = mmap.PAGESIZE
# In /proc/self/pagemap, the last byte of a page's entry says whether it is present, swapped, or the file's own.
_WRITTEN_PAGE = re.compile(rb"[\x40-\x5f\x80-\x9f]")
_LIBRARY = re.compile(r"\.so(\.[\d.]+)?( \(deleted\))?$")

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = _libc.mremap.restype = ctypes.c_void_p
_libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long)
_libc.mremap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int, ctypes.c_void_p)
_libc.mprotect.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)


class _Mapping(NamedTuple):
    start: int
    size: int
    protection: int
    is_shared: bool
    offset: int
    inode: int
    name: str


def _parse(line: bytes) -> _Mapping:
    span, modes, offset, _, inode, name = line.split(None, 5)
    start, end = (int(address, 16) for address in span.split(b"-"))
    protection = sum(flag for flag, mode in zip((1, 2, 4), modes, strict=False) if mode != ord("-"))
    path = os.fsdecode(name).replace("\\012", "\n")
    if "\n" in path:  # Linux escapes a newline but not a backslash, so the name may really hold that escape.
        with contextlib.suppress(OSError):
            path = os.readlink(f"/proc/self/map_files/{start:x}-{end:x}")
    return _Mapping(start, end - start, protection, modes.endswith(b"s"), int(offset, 16), int(inode), path)


def _check(address: int | None) -> int:
    if address is None or address == _FAILED:
        raise OSError(ctypes.get_errno(), "cannot map a file again")
    return address


def _copy_shared_memory(mapping: _Mapping, files: OwnFiles) -> int:
    """For memory that has neither a name nor a descriptor, such as that of `multiprocessing.Value`."""
    fd = files.nameless.get(mapping.inode)
    if fd is None:
        fd = open_nameless(mapping.name)
        os.ftruncate(fd, mapping.offset + mapping.size)
        memory = memoryview((ctypes.c_char * mapping.size).from_address(mapping.start))
        done = 0
        try:
            while done < mapping.size:
                done += os.pwrite(fd, memory[done:], mapping.offset + done)
        except OSError as error:
            if error.errno != errno.EFAULT:  # The rest lies past the end of its file.
                raise
        return fd
    return os.dup(fd)


def _remap_shared(mapping: _Mapping, files: OwnFiles) -> None:
    path = files.find(mapping.name)
    mode = os.O_RDWR if mapping.protection & mmap.PROT_WRITE else os.O_RDONLY
    fd = os.open(path, mode) if path else _copy_shared_memory(mapping, files)
    flags = mmap.MAP_SHARED | _MAP_FIXED
    _check(_libc.mmap(mapping.start, mapping.size, mapping.protection, flags, fd, mapping.offset))
    os.close(fd)


def _remap_private(mapping: _Mapping, path: str) -> None:
    """The pages that it has not written to would show what the original writes to its file."""
    with open(path, "rb", 0) as file, open("/proc/self/pagemap", "rb", 0) as pagemap:
        writable = mmap.PROT_READ | mmap.PROT_WRITE
        fresh = _check(
            _libc.mmap(None, mapping.size, writable, mmap.MAP_PRIVATE, file.fileno(), mapping.offset)
        )
        entries = os.pread(pagemap.fileno(), mapping.size // _PAGE * 8, mapping.start // _PAGE * 8)
    for page in _WRITTEN_PAGE.finditer(entries[7::8]):
        ctypes.memmove(fresh + page.start() * _PAGE, mapping.start + page.start() * _PAGE, _PAGE)
    _libc.mprotect(fresh, mapping.size, mapping.protection)
    _check(_libc.mremap(fresh, mapping.size, mapping.size, _REMAP_TO_ADDRESS, mapping.start))


def remap_all(files: OwnFiles) -> None:
    with open("/proc/self/maps", "rb", 0) as maps:
        text = maps.readall()
    # Libraries are replaced and never rewritten, so the two can go on sharing those.
    for line in re.findall(rb"^\S+ r..(?:s .* /|p .* /(?!usr/)).*", text, re.MULTILINE):
        name = os.fsdecode(line[line.index(b" /") + 1 :])
        if not files.is_own(name) or _LIBRARY.search(name):
            continue
        mapping = _parse(line)
        if mapping.is_shared:
            _remap_shared(mapping, files)
        elif path := files.find(mapping.name):
            _remap_private(mapping, path)
