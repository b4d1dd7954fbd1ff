"""Tells which files of a folder any process opens, through Linux's inotify."""

import contextlib
import ctypes
import os
import struct

IN_OPEN, IN_ISDIR = 0x20, 0x4000_0000
EVENT = struct.Struct("iIII")


class Opens:
    def __init__(self, folder):
        libc = ctypes.CDLL(None)
        self.descriptor = libc.inotify_init1(os.O_NONBLOCK)
        assert libc.inotify_add_watch(self.descriptor, os.fsencode(folder), IN_OPEN) >= 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.descriptor)

    def names(self):
        """The files that have been opened since the last call."""
        events, names = b"", set()
        with contextlib.suppress(BlockingIOError):
            events = os.read(self.descriptor, 1 << 22)
        while events:
            _, mask, _, length = EVENT.unpack_from(events)
            if not mask & IN_ISDIR:
                names.add(events[EVENT.size :][:length].rstrip(b"\0").decode())
            events = events[EVENT.size + length :]
        return names
