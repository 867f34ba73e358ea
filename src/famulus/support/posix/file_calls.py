"""The Linux system calls that change files, for seccomp to hold up. The warden imports this, so it stays light.

Writing needs a descriptor that was opened for it, so `open` stands for `write`, `ftruncate` and `mmap` too.
"""

import os

WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC

_EVERYWHERE = {437: "openat2", 452: "fchmodat2", 463: "setxattrat", 466: "removexattrat"}
NAMES = {
    "x86_64": {
        2: "open",
        76: "truncate",
        82: "rename",
        83: "mkdir",
        84: "rmdir",
        85: "creat",
        86: "link",
        87: "unlink",
        88: "symlink",
        90: "chmod",
        91: "fchmod",
        92: "chown",
        93: "fchown",
        94: "lchown",
        132: "utime",
        133: "mknod",
        188: "setxattr",
        189: "lsetxattr",
        190: "fsetxattr",
        197: "removexattr",
        198: "lremovexattr",
        199: "fremovexattr",
        235: "utimes",
        257: "openat",
        258: "mkdirat",
        259: "mknodat",
        260: "fchownat",
        261: "futimesat",
        263: "unlinkat",
        264: "renameat",
        265: "linkat",
        266: "symlinkat",
        268: "fchmodat",
        280: "utimensat",
        316: "renameat2",
        **_EVERYWHERE,
    },
    "aarch64": {
        5: "setxattr",
        6: "lsetxattr",
        7: "fsetxattr",
        14: "removexattr",
        15: "lremovexattr",
        16: "fremovexattr",
        33: "mknodat",
        34: "mkdirat",
        35: "unlinkat",
        36: "symlinkat",
        37: "linkat",
        38: "renameat",
        45: "truncate",
        52: "fchmod",
        53: "fchmodat",
        54: "fchownat",
        55: "fchown",
        56: "openat",
        88: "utimensat",
        276: "renameat2",
        **_EVERYWHERE,
    },
}.get(os.uname().machine, {})
"""By their numbers on this machine."""

FLAGS_AT = {"open": 1, "openat": 2}
"""These are held up only if that argument asks for `WRITING`."""
