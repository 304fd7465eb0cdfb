"""Query the CPU cores and memory that this process may use."""

import resource
from pathlib import Path

import psutil

from mdjl_cli.errors import MdjlError

CGROUP_ROOT = Path("/sys/fs/cgroup")


def count_available_cores() -> int:
    """Count the cores within this process's CPU affinity and its container's quota."""
    from joblib import cpu_count

    return cpu_count()


def get_available_memory() -> int:
    """Return the free bytes, within any cgroup (version 1 or 2) limit and `ulimit -v`."""
    usage = psutil.Process().memory_info()
    limits = [psutil.virtual_memory().available]
    limits += [limit - usage.rss for limit in _read_cgroup_limits()]
    address_space = resource.getrlimit(resource.RLIMIT_AS)[0]
    if address_space != resource.RLIM_INFINITY:
        limits.append(address_space - usage.vms)
    return max(0, min(limits))


def _read_cgroup_limits() -> list[int]:
    membership = Path("/proc/self/cgroup")
    limits = []
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controller, group = line.split(":", 2)
        if controller not in ("", "memory"):
            continue
        name = "memory.limit_in_bytes" if controller else "memory.max"
        for level in (Path(group), *Path(group).parents):
            limit = CGROUP_ROOT / controller / level.relative_to("/") / name
            if limit.exists() and (text := limit.read_text().strip()).isdigit():
                limits.append(int(text))
    return limits


def require_memory(required_bytes: float, operation: str) -> None:
    """Raise an error that names `operation` if less memory than `required_bytes` is available."""
    if required_bytes > (available := get_available_memory()):
        raise MdjlError(
            f"{operation} needs about {required_bytes / 1e9:.1f} GB of memory, and {available / 1e9:.1f} GB "
            "are free. Use model=mdjl_compact or model=ridge_cox, preprocess.max_features=5000, fewer views "
            "or patients, or a larger machine."
        )
