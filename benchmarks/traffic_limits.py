"""Reading the largest networks and refusing larger ones, under a cap on memory and CPU time."""

import itertools
import multiprocessing
import resource
import tempfile
import time
from pathlib import Path

from benchmarks.harness.resources import peak_megabytes
from benchmarks.harness.tables import print_header
from reward_kernels import InputError
from reward_kernels.envs import traffic
from reward_kernels.envs.traffic.cells import MOST_BYTES

MOST_MEMORY, MOST_SECONDS = 4_000_000_000, 120
# The format, the zones and the links: a tenth of the limit, the limit twice, and past it.
CASES = [("TNTP", 700, 4000), ("TNTP", 2200, 4000), ("CSV", 2, 2_600_000), ("TNTP", 2400, 4000)]


def write(folder, kind, zones, links):
    """A ring of roads, with trips between all of the first `zones` nodes, as `load` names them."""
    nodes, (roads, trips) = range(1, zones + 1), (folder / "roads", folder / "trips")
    link = "{},{},1.5,2000\n" if kind == "CSV" else "{} {} 2000 1 1.5 0.15 4 0 0 1 ;\n"
    with roads.open("w") as file:
        file.write("from,to,free_flow_time,capacity\n" * (kind == "CSV"))
        file.writelines(link.format(node + 1, (node + 1) % links + 1) for node in range(links))
    with trips.open("w") as file:
        if kind == "CSV":
            file.write("origin,destination,trips\n")
            file.writelines(f"{a},{b},12.5\n" for a, b in itertools.product(nodes, nodes))
            return {"links": roads, "demand": trips}
        entries = "".join(f"{node} : 12.5; " + "\n" * (node % 5 == 0) for node in nodes)
        file.writelines(f"Origin {node}\n{entries}\n" for node in nodes)
    return {"net": roads, "trips": trips}


def capped(job, *arguments):
    """The last cells of a row, measured in a process of its own."""
    resource.setrlimit(resource.RLIMIT_AS, (MOST_MEMORY, MOST_MEMORY))
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))
    traffic.load("OW")
    start = time.process_time()
    try:
        outcome = job(*arguments)
    except InputError:
        outcome = "refused"
    peak = peak_megabytes()
    print(f"{outcome} | {time.process_time() - start:.2g} s | {peak:,.0f} MB |", flush=True)


def crowd():
    return traffic.parallel_env("Sioux Falls", mode="edge", trips_per_learner=0.01)


def row(title, *arguments):
    print(f"| {title} | ", end="", flush=True)
    process = multiprocessing.get_context("spawn").Process(target=capped, args=arguments)
    process.start()
    process.join()
    if process.exitcode:
        raise SystemExit(f"The process ended with code {process.exitcode}.")


def main(options):
    print(f"A file may have {MOST_BYTES / 1e6:.0f} MB.\n")
    print_header("Input | Outcome | CPU | Peak memory")
    for kind, zones, links in [("TNTP", 20, 40)] if options.quick else CASES:
        with tempfile.TemporaryDirectory() as folder:
            paths = write(Path(folder), kind, zones, links)
            size = max(path.stat().st_size for path in paths.values())
            row(f"{kind}, {size / 1e6:.1f} MB", traffic.load, paths)
    if not options.quick:
        row("36 million edge-based learners", crowd)
