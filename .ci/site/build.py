"""Build the manual's site in build/manual/site, and fail on any warning.

The pages are written for a git host. This copies them with the files that they link to, and adds
the navigation and the API reference.
"""

import importlib
import inspect
import logging.handlers
import os
import pkgutil
import re
import shutil
import sys
from pathlib import Path

import yaml
import zensical

ROOT = Path(__file__).resolve().parents[2]
DOCS, STAGE = ROOT / "docs", ROOT / "build/manual"
LINK = re.compile(r"(?<=\]\()(?!https?:)[\w./-]+(?=[#)])")
IMPORT = re.compile(r"^from (reward_kernels[\w.]*) import (.+)$", re.MULTILINE)


def exported(module):
    """A module's `__all__` and the names that it imports on use, or else what it defines."""
    if not hasattr(module, "__all__"):
        members = inspect.getmembers(module, callable)
        return [n for n, item in members if item.__module__ == module.__name__ and n[0] != "_"]
    return [*module.__all__, *vars(module).get("_LAZY", ()), *vars(module).get("_SB3_MODULES", ())]


def public_names():
    """Map each module to its public names: what the package exports, and the manual imports."""
    wanted = [("reward_kernels", name) for name in exported(pkgutil.resolve_name("reward_kernels"))]
    for page in sorted(DOCS.rglob("*.md")):
        for module, names in IMPORT.findall(page.read_text("utf-8")):
            wanted += [(module, name) for name in names.split(", ")]
    public, seen = {}, set()
    for module, name in wanted:  # The list grows by each public submodule's names.
        item = getattr(importlib.import_module(module), name)
        if id(item) in seen:
            continue
        seen.add(id(item))
        if inspect.ismodule(item):
            wanted += [(item.__name__, inner) for inner in exported(item)]
        else:
            public.setdefault(module, {})[name] = item
    return dict(sorted(public.items()))


def api_page(module, members):
    parts = [f"# {module}", inspect.getdoc(importlib.import_module(module)).split("\n\n")[0]]
    for name in sorted(members, key=str.lower):
        item = members[name]
        home = item.__module__ if inspect.isclass(item) or inspect.isfunction(item) else module
        parts.append(f"::: {home}.{name}")
    return "\n\n".join(parts)


def address(path):
    """Where a file of the repository is in the site."""
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS).as_posix()
    return f"repository/{path.relative_to(ROOT).as_posix().removesuffix('.md')}.md"


def site_page(path):
    """A file as a page of the site, with its links pointed at the same files there."""
    text = path.read_text("utf-8")
    if path.suffix != ".md":
        return f"# {path.name}\n\n```{path.suffix[1:]}\n{text}```"
    folder = Path(address(path)).parent
    return LINK.sub(
        lambda link: os.path.relpath(address((path.parent / link[0]).resolve()), folder), text
    )


def navigation(modules):
    """Each heading of docs/README.md is a section, with the first link of each row under it."""
    sections = [{"Home": "README.md"}]
    for section in (DOCS / "README.md").read_text("utf-8").split("\n## ")[1:]:
        pages = []
        for title, link in re.findall(r"^\| \[(.*?)\]\((.*?)\)", section, re.MULTILINE):
            target = (DOCS / link).resolve()
            if link == "api.md":
                short = [{m.replace("reward_kernels", "rk"): f"api/{m}.md"} for m in modules]
                pages.append({title: [{"Overview": link}, *short]})
            elif target.name == "README.md":
                others = sorted(set(target.parent.glob("*.md")) - {target})
                pages.append({title: [address(page) for page in [target, *others]]})
            else:
                pages.append({title: address(target)})
        sections.append({section.partition("\n")[0]: pages})
    return sections


def main():
    modules = public_names()
    sources = [*DOCS.rglob("*.md"), *ROOT.glob("*.md"), *ROOT.glob("examples/*.*")]
    pages = {address(path): site_page(path) for path in sources}
    pages |= {f"api/{name}.md": api_page(name, members) for name, members in modules.items()}
    pages["api.md"] += "\n## Modules\n\n" + "".join(f"- [{m}](api/{m}.md)\n" for m in modules)

    shutil.rmtree(STAGE, ignore_errors=True)
    shutil.copytree(DOCS, STAGE / "docs")
    for name, text in pages.items():
        (STAGE / "docs" / name).parent.mkdir(exist_ok=True, parents=True)
        (STAGE / "docs" / name).write_text(text, "utf-8")
    config = yaml.safe_load(Path(__file__).with_name("config.yml").read_text("utf-8"))
    (STAGE / "mkdocs.yml").write_text(yaml.safe_dump({**config, "nav": navigation(modules)}))

    # Zensical's strict mode covers links. The warnings about docstrings only go to the log.
    warnings = logging.handlers.BufferingHandler(sys.maxsize)
    warnings.setLevel(logging.WARNING)
    logging.getLogger().addHandler(warnings)
    zensical.build(str(STAGE / "mkdocs.yml"), {"clean": True, "strict": True})
    if warnings.buffer:
        sys.exit("\n".join(record.getMessage() for record in warnings.buffer))
    print(f"The manual is at {STAGE / 'site/index.html'}")


if __name__ == "__main__":
    main()
