"""What a Linux process can give up for itself and its children: Landlock, seccomp and capabilities."""

import ctypes
import errno
import os
import stat
import struct
from contextlib import suppress

from famulus.support.posix import file_calls

_libc = ctypes.CDLL(None, use_errno=True)

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_SET_DUMPABLE, _SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVS = 4, 36, 38

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 1 << 1, 1 << 2, 1 << 3
_MAKE_DEVICES = 1 << 6 | 1 << 11
_TRUNCATE, _IOCTL_DEV, _RESOLVE_UNIX = 1 << 14, 1 << 15, 1 << 16
_FOR_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV | _RESOLVE_UNIX
_RIGHTS = {"list": _READ_DIR, "read": _EXECUTE | _READ_FILE | _READ_DIR, "write": ~_MAKE_DEVICES}
_ABSTRACT_SOCKETS, _SIGNALS = 1, 2
_CONNECT_TCP = 2

TRUNCATE_ABI, PORT_ABI, SCOPE_ABI, SOCKET_ABI = 3, 4, 6, 9
"""The Landlock versions that began to control truncation, TCP, signals, and connections to socket files."""

_OWNER_CAPABILITIES = 0b1011
"""CHOWN, DAC_OVERRIDE and FOWNER: root still needs them in a workspace that another user owns."""

SECCOMP_MACHINES = {
    "x86_64": dict(audit=0xC000003E, seccomp=317, socket=41, connect=42, sendto=44, sendmsg=46, sendmmsg=307),  # noqa: C408
    "aarch64": dict(audit=0xC00000B7, seccomp=277, socket=198, connect=203, sendto=206, sendmsg=211, sendmmsg=269),  # noqa: C408
}
"""The audit number of each architecture, and its numbers for system calls."""
_PRCTL = {"x86_64": 157, "aarch64": 167}

_LOAD, _MASK, _EQUAL, _AT_LEAST, _HAS, _GIVE = 0x20, 0x54, 0x15, 0x35, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENT = 0, 4, range(16, 64, 8)
_ALLOW, _ASK, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_Program = list[tuple[str, int, int, str, str]]
"""For seccomp. Each line has a label, an operation, its operand, and where to go if it holds and if not."""


def landlock_abi() -> int:
    """0 without Landlock."""
    return max(0, int(_libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), 1)))


def adopt_orphans() -> None:
    """Become the parent of every descendant that loses its own, and stop them from tracing us."""
    _prctl(_SET_CHILD_SUBREAPER, 1)
    _prctl(_SET_DUMPABLE, 0)


def can_hold_file_calls() -> bool:
    """Whether `restrict` can, and we may then read the callers' memory. It is tried on a thread that ends with it."""
    import threading

    with suppress(FileNotFoundError), open("/proc/sys/kernel/yama/ptrace_scope") as scope:  # noqa: PTH123
        if int(scope.read()) > 1:
            return False
    listeners = []

    def attempt() -> None:
        with suppress(OSError):
            _prctl(_SET_NO_NEW_PRIVS, 1)
            listeners.append(_check(_install([("", _GIVE, _ALLOW, "", "")], listen=True)))
            os.close(listeners[0])

    if file_calls.NAMES:
        (thread := threading.Thread(target=attempt)).start()
        thread.join()
    return bool(listeners)


def restrict(grants: list[tuple[str, str]] | None, network: bool, watched: bool = False) -> int:
    """Allow only the grants, each a path and `list`, `read` or `write`. None leaves files to an outer sandbox.

    The result is a descriptor on which calls wait for an answer: without `network` each connect(2) and each
    socket(2) for TCP, and if `watched` each that changes a file. With neither it is -1.
    """
    _prctl(_SET_NO_NEW_PRIVS, 1)
    abi = landlock_abi()
    if grants is not None or abi >= SCOPE_ABI:
        _landlock(abi, grants, network)
    requests = _filter(network, watched) if watched or not network else -1
    if os.geteuid() == 0:
        header, sets = struct.pack("Ii", 0x20080522, 0), ctypes.create_string_buffer(24)
        _check(_libc.capget(header, sets))
        kept = struct.unpack_from("I", sets, 4)[0] & _OWNER_CAPABILITIES
        _check(_libc.capset(header, struct.pack("6I", kept, kept, 0, 0, 0, 0)))
    return requests


def _landlock(abi: int, grants: list[tuple[str, str]] | None, network: bool) -> None:
    known = 13 + sum(abi >= version for version in (2, TRUNCATE_ABI, 5, SOCKET_ABI))
    handled = 0 if grants is None else (1 << known) - 1
    ports = _CONNECT_TCP if abi >= PORT_ABI and not network else 0
    attributes = struct.pack("QQQ", handled, ports, _ABSTRACT_SOCKETS | _SIGNALS if abi >= SCOPE_ABI else 0)
    ruleset = _check(_libc.syscall(_CREATE_RULESET, attributes, ctypes.c_size_t(len(attributes)), 0))
    for path, access in grants or ():
        try:
            descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except OSError:
            continue
        mode = os.fstat(descriptor).st_mode
        rights = _RIGHTS[access] & handled & (~0 if stat.S_ISDIR(mode) else _FOR_FILES)
        if rights and not stat.S_ISLNK(mode):  # A rule that cannot be added only leaves its path closed.
            _libc.syscall(_ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, descriptor), 0)
        os.close(descriptor)
    _check(_libc.syscall(_RESTRICT_SELF, ruleset, 0))
    os.close(ruleset)


def _filter(network: bool, watched: bool) -> int:
    """One filter does both jobs, since a process can have only one listener."""
    io_uring_setup, x32_calls = 425, 0x40000000
    program = [
        ("", _LOAD, _ARCHITECTURE, "", ""),
        ("", _EQUAL, SECCOMP_MACHINES[os.uname().machine]["audit"], "", "absent"),
        ("", _LOAD, _NUMBER, "", ""),
        ("", _AT_LEAST, x32_calls, "absent", ""),
        ("", _EQUAL, io_uring_setup, "absent", ""),
        *(_rules_for_files() if watched else ()),
        *(() if network else _rules_for_sockets()),
        ("allow", _GIVE, _ALLOW, "", ""),
        ("ask", _GIVE, _ASK, "", ""),
        ("ignore", _GIVE, _FAIL, "", ""),
        ("absent", _GIVE, _FAIL | errno.ENOSYS, "", ""),
        ("refuse", _GIVE, _FAIL | errno.ENETUNREACH, "", ""),
    ]
    if (requests := _install(program, listen=True)) >= 0:
        return requests
    # An outer sandbox is listening already. With nobody to ask, every such call fails.
    _check(_install(program, listen=False))
    return -1


def _rules_for_files() -> _Program:
    program: _Program = []
    for number, name in file_calls.NAMES.items():
        if name in file_calls.FLAGS_AT:
            program += [
                ("", _EQUAL, number, "", f"not {name}"),
                ("", _LOAD, _ARGUMENT[file_calls.FLAGS_AT[name]], "", ""),
                ("", _HAS, file_calls.WRITING, "ask", "allow"),
                (f"not {name}", _LOAD, _NUMBER, "", ""),
            ]
        else:
            program.append(("", _EQUAL, number, "ask", ""))
    return [
        *program,
        # A program that closed its memory to us could change no file.
        ("", _EQUAL, _PRCTL[os.uname().machine], "", "not prctl"),
        ("", _LOAD, _ARGUMENT[0], "", ""),
        ("", _EQUAL, _SET_DUMPABLE, "ignore", "allow"),
        ("not prctl", _LOAD, _NUMBER, "", ""),
    ]


def _rules_for_sockets() -> _Program:
    """Landlock's own rules know only TCP, and ports but no addresses. So allow only the sockets that can send nothing
    before they are connected, and leave it to another process to connect them, and to make those for TCP."""
    calls, fast_open = SECCOMP_MACHINES[os.uname().machine], 0x20000000
    unix, inet, inet6, netlink, stream, packets, tcp = 1, 2, 10, 16, 1, 5, 6
    return [
        ("", _EQUAL, calls["connect"], "ask", ""),
        ("", _EQUAL, calls["socket"], "family", ""),
        ("", _EQUAL, calls["sendto"], "fourth", ""),
        ("", _EQUAL, calls["sendmmsg"], "fourth", ""),
        ("", _EQUAL, calls["sendmsg"], "", "allow"),
        ("", _LOAD, _ARGUMENT[2], "", ""),
        ("", _HAS, fast_open, "refuse", "allow"),  # which connects as it sends
        ("fourth", _LOAD, _ARGUMENT[3], "", ""),
        ("", _HAS, fast_open, "refuse", "allow"),
        ("family", _LOAD, _ARGUMENT[0], "", ""),
        ("", _EQUAL, netlink, "protocol", ""),  # to list the machine's interfaces
        ("", _EQUAL, unix, "type", ""),
        ("", _EQUAL, inet, "type", ""),
        ("", _EQUAL, inet6, "type", "refuse"),
        ("type", _LOAD, _ARGUMENT[1], "", ""),
        ("", _MASK, 0xF, "", ""),
        ("", _EQUAL, stream, "protocol", ""),
        ("", _EQUAL, packets, "", "refuse"),
        ("", _LOAD, _ARGUMENT[0], "", ""),
        ("", _EQUAL, unix, "allow", "refuse"),
        ("protocol", _LOAD, _ARGUMENT[2], "", ""),
        ("", _EQUAL, 0, "making", ""),
        ("", _EQUAL, tcp, "", "refuse"),
        ("", _LOAD, _ARGUMENT[0], "", ""),
        ("", _EQUAL, netlink, "refuse", ""),
        ("making", _LOAD, _ARGUMENT[0], "", ""),
        ("", _EQUAL, inet, "ask", ""),
        ("", _EQUAL, inet6, "ask", "allow"),
    ]


def _install(program: _Program, *, listen: bool) -> int:
    places = {line[0]: place for place, line in enumerate(program)}
    code = b""
    for place, (_, operation, operand, *labels) in enumerate(program):
        jumps = [places[label] - place - 1 if label else 0 for label in labels]
        code += struct.pack("HBBI", operation, *jumps, operand)
    buffer = ctypes.create_string_buffer(code)
    header = struct.pack("HP", len(program), ctypes.addressof(buffer))
    set_filter, with_listener, uninterrupted = 1, 1 << 3, 1 << 5
    flags = with_listener | uninterrupted if listen else 0
    return int(_libc.syscall(SECCOMP_MACHINES[os.uname().machine]["seccomp"], set_filter, flags, header))


def _prctl(option: int, first: int) -> None:
    _check(_libc.prctl(option, *map(ctypes.c_ulong, (first, 0, 0, 0))))


def _check(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
