"""The C library's allocator, which keeps freed memory unless it is asked to give it back."""

import ctypes
import platform
from functools import cache


@cache
def glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def return_freed_memory() -> None:
    if libc := glibc():
        libc.malloc_trim(ctypes.c_size_t(0))
