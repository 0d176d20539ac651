"""Works around the stale Fast DDS shared-memory ports that a crashed process leaves behind."""

import fcntl
import gc
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from face_svm_ros.ros.runtime.managed_node import ManagedNode

_LOCK_SUFFIX = "_el"  # Of a port's lock file, which the port's listener holds.
_MAX_RESERVED_PORTS = 40  # Fast DDS tries 100 port numbers.
_MAX_ATTEMPTS = 5


def create_node_with_retry(create_node: Callable[[], ManagedNode]) -> ManagedNode:
    """Create this process's only node, and create it again if a publisher has unlinked its port.

    For 20 s after a crash, publishers create and remove the dead process's port with every
    message. Fast DDS does not always lock them out while a new process opens the same port number.
    """
    lost_ports: list[Path] = []
    for _ in range(_MAX_ATTEMPTS):
        with reserve_stale_shm_ports(lost_ports):
            node = create_node()
        if not (unlinked_ports := _list_unlinked_ports()):
            return node
        lost_ports += unlinked_ports
        node.close()
        del node
        gc.collect()  # The ports are released with the last node.
    raise RuntimeError(f"other processes keep removing this node's port, {lost_ports[-1]}")


@contextmanager
def reserve_stale_shm_ports(extra_ports: Sequence[Path] = ()) -> Iterator[None]:
    """Keep a node created in this block from using a crashed process's port or `extra_ports`.

    Fast DDS would recreate such a port, while other processes may keep writing to the old one
    indefinitely (eProsima/Fast-DDS#5053). It skips a port whose lock file is held.
    """
    open_modes = dict.fromkeys(Path("/dev/shm").glob(f"fast*_port*{_LOCK_SUFFIX}"), "rb")
    open_modes |= {Path(f"{port}{_LOCK_SUFFIX}"): "ab" for port in extra_ports}
    with ExitStack() as stack:
        stale_locks = []
        for path, mode in open_modes.items():
            with suppress(OSError):  # The port's process is running, or has just exited.
                lock = stack.enter_context(path.open(mode))
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                stale_locks.append((path.stat().st_mtime, lock))
        stale_locks.sort(key=lambda entry: -entry[0])
        for _, lock in stale_locks[_MAX_RESERVED_PORTS:]:
            lock.close()
        for _, lock in stale_locks[:_MAX_RESERVED_PORTS]:
            stack.callback(_remove_if_orphaned, lock, _get_port_inode(lock))
        yield


def list_process_ports(pid: int) -> list[Path]:
    """Return the ports on which process `pid` listens."""
    files = map(os.path.realpath, Path(f"/proc/{pid}/fd").glob("*"))
    locks = (file for file in files if re.search(rf"_port\d+{_LOCK_SUFFIX}$", file))
    return [Path(lock.removesuffix(_LOCK_SUFFIX)) for lock in locks]


def _list_unlinked_ports() -> list[Path]:
    ports = list_process_ports(os.getpid())  # Empty on systems without /proc.
    maps = Path("/proc/self/maps").read_bytes() if ports else b""
    return [port for port in ports if bytes(port) + b" (deleted)" in maps]


def _get_port_inode(lock: IO[bytes]) -> int | None:
    with suppress(FileNotFoundError):
        return os.stat(lock.name.removesuffix(_LOCK_SUFFIX)).st_ino
    return None


def _remove_if_orphaned(lock: IO[bytes], inode: int | None) -> None:
    """Remove the lock file of a port that a publisher removed while this process held the lock.

    Otherwise Fast DDS would consider the next port with that number stale, and unlink it.
    """
    if os.fstat(lock.fileno()).st_nlink and (inode is None or _get_port_inode(lock) != inode):
        with suppress(OSError):  # The file belongs to another user.
            Path(lock.name).unlink()
