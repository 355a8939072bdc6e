"""Run a benchmark by name, or list them all.

    python -m benchmarks                            list the entries
    python -m benchmarks NAME [--quick] [OPTIONS]   run one; NAME --help shows its options
    python -m benchmarks --quick                    run the quick form of every entry

An entry is any module in this folder. Its docstring describes it, and it defines:

    main(options)       runs it. With `options.quick`, it runs at a size that only shows it works.
    arguments(parser)   optional: adds its options to an `argparse` parser.
    QUICK               optional: the defaults of those options under --quick, as a dict.

An entry that imports a package of the `benchmarks` extra is skipped where that is not installed.
"""

import argparse
import ast
import importlib
import re
import sys
import tomllib
import traceback
from pathlib import Path

from benchmarks.harness.resources import cpu_seconds

FOLDER = Path(__file__).parent


def entries():
    """Each entry's summary by name, read without importing the entry."""
    return {
        file.stem: (ast.get_docstring(ast.parse(file.read_bytes())) or "").partition("\n")[0]
        for file in sorted(FOLDER.glob("[!_]*.py"))
    }


def optional_modules():
    """The `benchmarks` extra's modules. Each starts like its package: sbx for sbx-rl."""
    project = tomllib.loads((FOLDER.parent / "pyproject.toml").read_text())["project"]
    return {
        re.match(r"[^\W_]+", line)[0] for line in project["optional-dependencies"]["benchmarks"]
    }


def run(name, words):
    """Run one entry with the words of its command line."""
    try:
        entry = importlib.import_module(f"benchmarks.{name}")
        parser = argparse.ArgumentParser(
            prog=f"python -m benchmarks {name}",
            description=entry.__doc__,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        parser.add_argument("--quick", action="store_true", help="only check that it runs")
        if hasattr(entry, "arguments"):
            entry.arguments(parser)
        if "--quick" in words:
            parser.set_defaults(**getattr(entry, "QUICK", {}))
        entry.main(parser.parse_args(words))
    except ModuleNotFoundError as error:
        if re.split(r"[._]", error.name or "")[0] not in optional_modules():
            raise
        print(f"Skipped {name}, which needs {error.name}: pip install -e '.[benchmarks]'")


def run_all_quickly():
    """Run every quick form in this process, and exit with the names of any that fail."""
    failed = []
    for name in entries():
        print(f"\n## {name}\n", flush=True)
        started = cpu_seconds()
        try:
            run(name, ["--quick"])
        except (Exception, SystemExit):
            traceback.print_exc()
            failed.append(name)
        print(f"\n{name} took {cpu_seconds() - started:.1f} CPU seconds.", flush=True)
    if failed:
        sys.exit(f"These benchmarks failed: {', '.join(failed)}.")


def main(words):
    known = entries()
    if words == ["--quick"]:
        run_all_quickly()
    elif not words or words[0] in ("-h", "--help"):
        print(__doc__)
        for name, summary in known.items():
            print(f"{name:<20}{summary}")
    elif words[0] in known:
        run(words[0], words[1:])
    else:
        sys.exit(f"There is no benchmark {words[0]!r}. Choose from: {', '.join(known)}.")


if __name__ == "__main__":
    main(sys.argv[1:])
