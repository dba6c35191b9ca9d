"""Parts one program from the others in the same bubblewrap, which is too slow to start for each."""

import ctypes
import os
import resource
import sys

SCRATCH = "/tmp"
SCRATCH_BYTES = 16 << 20
OUTPUT_BYTES = 1 << 20  # also of any one file
PROCESSES = 8  # threads count too
NOBODY = 65534

_NEW_MOUNTS, _NEW_IPC, _NEW_USERS, _NEW_PIDS, _NEW_NETWORK = (1 << n for n in (17, 27, 28, 29, 30))
_CAPABILITY_VERSION = 0x20080522
_libc = ctypes.CDLL(None, use_errno=True)


def enter_namespaces() -> None:
    """Makes the next child the first process of its own world, which ends when it does."""
    _call("unshare", _NEW_MOUNTS | _NEW_IPC | _NEW_PIDS | _NEW_NETWORK)
    options = f"size={SCRATCH_BYTES},nr_inodes=1024,mode=1777"
    _call("mount", b"tmpfs", SCRATCH.encode(), b"tmpfs", ctypes.c_ulong(0), options.encode())


def drop_privileges() -> None:
    if os.getuid() == 0:  # no limit on processes holds for root
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)
    _call("unshare", _NEW_USERS)  # so that its processes are counted apart
    _call("capset", (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)())
    resource.setrlimit(resource.RLIMIT_NPROC, (PROCESSES, PROCESSES))


def limit_resources(megabytes: int) -> None:
    limits = {
        resource.RLIMIT_AS: (megabytes << 20) - SCRATCH_BYTES,
        resource.RLIMIT_FSIZE: OUTPUT_BYTES,
        resource.RLIMIT_NOFILE: 64,
        resource.RLIMIT_CORE: 0,
    }
    if sys.platform != "linux":  # macOS refuses a limit below what it has already reserved
        del limits[resource.RLIMIT_AS]
    for kind, most in limits.items():
        resource.setrlimit(kind, (most, most))


def _call(name: str, *arguments: object) -> None:
    if getattr(_libc, name)(*arguments):
        raise OSError(f"{name}: {os.strerror(ctypes.get_errno())}")
