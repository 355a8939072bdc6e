"""Kill `reward-kernels tune` at random moments, and compare what it ends with.

    python -m benchmarks kills [KILLS]

Each search runs kills.toml undisturbed, and then in new folders with ten SIGKILLs each. Every
restart has one, two or three workers. Most of a short study's time goes to imports, so moments are
drawn by how far the folder has come, followed by a random delay.
"""

import contextlib
import itertools
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from benchmarks.harness.tables import print_header

STUDY = Path(__file__).with_suffix(".toml")
SEARCHES = {
    **{name: f'sampler = "{name}"' for name in ("cma-es", "nsga-ii", "tpe", "random")},
    "Hyperband": 'schedule = { type = "Hyperband" }',
}
STAGES = ("start-up", "search", "baseline", "validation", "last writes", "report")
QUICK = {"kills": 1}


def start(file, out, workers):
    command = [Path(sys.executable).with_name("reward-kernels"), "tune", file, "--out", out]
    command += ["--workers", str(workers)]
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    return psutil.Popen(command, start_new_session=True, **streams)


def finish(process):
    """A stale lock, like any other refusal, ends the benchmark here."""
    errors = process.communicate()[1]
    if process.returncode:
        sys.exit(errors)


def journals(out):
    return [
        (out / name).read_bytes() if (out / name).exists() else b""
        for name in ("study.log", "baseline.log")
    ]


def trials(out):
    """Each journal's trials, without their times."""
    kept = "state", "params", "value", "values", "user_attrs"
    logs = (map(json.loads, journal.splitlines()) for journal in journals(out))
    return [[[log[key] for key in kept] for log in one if "params" in log] for one in logs]


def moments(rng, out, whole):
    """Ten conditions in the study's order, each with a delay in seconds."""
    search, baseline = journals(whole)
    total = len(search) + len(baseline)
    validation = search.index(b"\n", search.rindex(b'"distributions"')) + len(baseline)

    def written(size):
        return lambda process: sum(file.stat().st_size for file in out.glob("*.log")) >= size

    def claimed(process):
        return (out / "study.json").stat().st_mtime > process.create_time()

    sizes = [rng.uniform(0, validation) for _ in range(4)] + [
        validation,
        rng.uniform(validation, (validation + total) / 2),
    ]
    found = [(written(size), rng.expovariate(30)) for size in sorted(sizes)]
    found += [(lambda process: any(out.glob("*best.json*")), 0)]
    found += [(lambda process: (out / "result.json").exists(), rng.uniform(0, 0.5))]
    # Start-up: of a new study up to its pilot's end, and of one that resumes.
    found.insert(rng.randrange(1, 6), (claimed, rng.uniform(0, 1)))
    return [(lambda process: (out / ".lock").exists(), rng.uniform(0, 2)), *found]


def stage(out, whole, before):
    """Where a kill landed."""
    if (out / "result.json").exists():
        return "report"
    if any(out.glob("*best.json*")):
        return "last writes"
    if journals(out) == before:
        return "start-up"
    search, baseline = (
        now.count(b'"distributions"') == end.count(b'"distributions"')
        for now, end in zip(journals(out), journals(whole), strict=True)
    )
    return "validation" if baseline else "baseline" if search else "search"


def killed(process, due, delay):
    """Kill the command alone. Gives how many of its processes outlived it, or None if it ended."""
    while process.poll() is None and not due(process):
        time.sleep(0.004)
    time.sleep(delay)
    if process.poll() is not None:
        return finish(process)
    process.kill()
    process.wait()
    deadline = time.monotonic() + 10
    while (left := survivors(process.pid)) and time.monotonic() < deadline:
        time.sleep(0.2)
    process.stderr.close()
    return left


def survivors(group):
    count = 0
    for one in psutil.process_iter():
        with contextlib.suppress(psutil.NoSuchProcess, ProcessLookupError):
            count += os.getpgid(one.pid) == group and one.status() != psutil.STATUS_ZOMBIE
    return count


def compare(wanted, scratch, quick):
    rng, counts = random.Random(0), {name: Counter() for name in SEARCHES}

    def workers(count):
        return 0 if quick else count

    for number, name in enumerate(itertools.cycle(SEARCHES)):
        if sum(count[stage] for count in counts.values() for stage in STAGES) >= wanted:
            break
        file, whole, out = scratch / f"{name}.toml", scratch / name, scratch / str(number)
        if not whole.exists():
            text = (
                STUDY.read_text().replace("trials = 60", "trials = 8")
                if quick
                else STUDY.read_text()
            )
            file.write_text(f"{SEARCHES[name]}\n{text}")
            finish(start(file, whole, workers(1)))
        for due, delay in moments(rng, out, whole)[slice(2, 3) if quick else slice(None)]:
            before = journals(out)
            if (
                left := killed(start(file, out, workers(rng.randint(1, 3))), due, delay)
            ) is not None:
                counts[name].update({stage(out, whole, before): 1, "processes left": left})
        finish(start(file, out, workers(rng.randint(1, 3))))
        files = "result.json", "best.json"
        equal = all((out / one).read_bytes() == (whole / one).read_bytes() for one in files)
        counts[name].update(studies=1, equal=int(equal and trials(out) == trials(whole)))
        print(name, dict(counts[name]), file=sys.stderr, flush=True)
    columns = [*STAGES, "studies", "equal", "processes left"]
    print_header(" | ".join(map(str.capitalize, ["search", *columns])))
    for name, count in {**counts, "All": sum(counts.values(), Counter())}.items():
        print(f"| {name} |", " | ".join(str(count[column]) for column in columns), "|")


def arguments(parser):
    parser.add_argument("kills", type=int, nargs="?", default=100)


def main(options):
    with tempfile.TemporaryDirectory() as folder:
        compare(options.kills, Path(folder), options.quick)
