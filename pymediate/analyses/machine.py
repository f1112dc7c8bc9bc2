"""How much memory a job can have. psutil would report the host's, whatever a container allows."""

import os
from contextlib import suppress
from pathlib import Path

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
# For systems that do not say, such as Windows.
_ASSUMED_BYTES = 64e9


def machine_bytes() -> float:
    """Return the physical memory, or a container's or this process's limit if that is lower."""
    limits = []
    with suppress(AttributeError, OSError, ValueError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    with suppress(ImportError):
        import resource

        limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    for file in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(file).read_text("ascii")))
    return min((limit for limit in limits if limit > 0), default=_ASSUMED_BYTES)
