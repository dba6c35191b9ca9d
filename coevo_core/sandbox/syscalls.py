"""Refuses the system calls by which a program could get round its limits of memory and time."""

import ctypes
import errno
import fcntl
import mmap

REFUSED = (
    # These hold memory that no process is charged for.
    *("shmget", "msgget", "semget", "mq_open", "memfd_create", "memfd_secret"),
    # A listening socket, a descriptor in flight and a spliced page all keep buffers alive.
    *("socket", "setsockopt", "sendmsg", "sendmmsg", "splice", "vmsplice"),
    *("io_setup", "io_uring_setup", "bpf", "perf_event_open", "userfaultfd", "add_key"),
    # With the lowest priority it could wait for a core for hours.
    *("setpriority", "sched_setscheduler", "sched_setattr"),
)
_SHARED_AND_ANONYMOUS = mmap.MAP_SHARED | mmap.MAP_ANONYMOUS  # outlives all but a page of its map
_ALLOW, _FAIL, _MASKED_EQUAL = 0x7FFF0000, 0x00050000 | errno.EPERM, 7


class _Comparison(ctypes.Structure):
    _fields_ = (
        ("argument", ctypes.c_uint),
        ("operator", ctypes.c_int),
        ("mask", ctypes.c_uint64),
        ("value", ctypes.c_uint64),
    )


def filter_calls() -> None:
    """Holds for this process and all that it starts. Calls of another architecture kill."""
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    rules = ctypes.c_void_p(seccomp.seccomp_init(_ALLOW))

    def check(status: int) -> None:
        if status:
            raise OSError(f"seccomp: {errno.errorcode[-status]}")

    def refuse(name: str, when: _Comparison | None = None) -> None:
        number = seccomp.seccomp_syscall_resolve_name(name.encode())
        if number != -1:  # an old libseccomp does not know the newest calls
            condition = (1, ctypes.byref(when)) if when else (0, None)
            check(seccomp.seccomp_rule_add_array(rules, _FAIL, number, *condition))

    for name in REFUSED:
        refuse(name)
    refuse("mmap", _Comparison(3, _MASKED_EQUAL, _SHARED_AND_ANONYMOUS, _SHARED_AND_ANONYMOUS))
    refuse("fcntl", _Comparison(1, _MASKED_EQUAL, 0xFFFFFFFF, fcntl.F_SETPIPE_SZ))
    check(seccomp.seccomp_load(rules))
