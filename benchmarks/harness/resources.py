"""CPU time and memory."""

import resource
import time


def timed(work, *args, **options):
    """What `work` returns, and the CPU seconds that it took in this process."""
    started = time.process_time()
    return work(*args, **options), time.process_time() - started


def cpu_seconds():
    """The CPU time so far of this process and of its finished children."""
    everyone = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
    return sum(sum(resource.getrusage(who)[:2]) for who in everyone)


def peak_megabytes(who=resource.RUSAGE_SELF):
    """The peak resident memory of this process or, for RUSAGE_CHILDREN, its largest child."""
    return resource.getrusage(who).ru_maxrss * 1024 / 1e6
