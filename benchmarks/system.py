"""What only the operating system can tell or allow. Windows has no `resource`, and reports no memory here."""

import sys

if sys.platform != "win32":
    import resource


def peak_megabytes() -> float:
    if sys.platform == "win32":
        return float("nan")
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)


def allow_many_sockets() -> None:
    if sys.platform != "win32":
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 16384), most))
