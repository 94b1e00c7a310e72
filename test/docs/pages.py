"""Reads the docs for their tests.

  pages.py command PAGE TEXT   the command of docs/PAGE that has this text; a last $ stands for its end
  pages.py block PAGE TEXT     the whole block, in any language, that has it
  pages.py untested            each command of a user's page that no test asks for
  pages.py broken              each link, and each path of a page in the source, that leads nowhere

A command is a line of an `sh` block, or a table's cell that starts with one of our programs.
"""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
FOR_DEVELOPERS = {"design.md", "performance.md", "systems.md", "testing.md"}
FENCE = re.compile(r"^```(\w*)\n(.*?)\n```$", re.M | re.S)
CELL = re.compile(r"\| `((?:sudo )?bwthrottle(?:ctl)? [^`]+)`")
REQUEST = re.compile(r"\bexample(_block)? (\S+\.md) '([^']+)'")


def text_of(page):
    return (ROOT / page if page == "README.md" else DOCS / page).read_text()


def blocks(page):
    return [body for _, body in FENCE.findall(text_of(page))]


def commands(page):
    text = text_of(page)
    scripts = (body for language, body in FENCE.findall(text) if language in ("sh", "crontab"))
    return [line for script in scripts for line in script.splitlines()] + CELL.findall(text)


def choose(candidates, page, wanted):
    found = {each for each in candidates if wanted in each + "$"}
    if len(found) != 1:
        sys.exit(f"{page} has {len(found)} examples with {wanted!r}")
    return found.pop()


def untested():
    tested = set()
    for suite in ROOT.glob("test/*/*.bats"):
        for is_block, page, wanted in REQUEST.findall(suite.read_text()):
            chosen = choose(blocks(page) if is_block else commands(page), page, wanted)
            tested |= {(page, line) for line in chosen.splitlines()}
    pages = ["README.md", *sorted({path.name for path in DOCS.glob("*.md")} - FOR_DEVELOPERS)]
    return [f"{page}: {line}" for page in pages for line in commands(page) if (page, line) not in tested]


def anchors(path):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", path.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken():
    for page in [*ROOT.glob("*.md"), *DOCS.rglob("*.md")]:
        for link in re.findall(r"\]\(([^)]+)\)", FENCE.sub("", page.read_text())):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if "://" not in link and (not target.exists() or (anchor and anchor not in anchors(target))):
                yield f"{page.relative_to(ROOT)}: {link}"
    for folder in ("cli", "core", "shim", "scripts", "test", "docs"):
        for path in filter(Path.is_file, (ROOT / folder).rglob("*")):
            text = path.read_text(errors="replace")
            for name in re.findall(r"(?:\bdocs/|^\.Pa )([\w/@-]+\.(?:md|svg|service))", text, re.M):
                if not (DOCS / name).exists() and name != "README.md":
                    yield f"{path.relative_to(ROOT)}: {name}"


if __name__ == "__main__":
    verb, *arguments = sys.argv[1:]
    if verb in ("command", "block"):
        print(choose((commands if verb == "command" else blocks)(arguments[0]), *arguments))
    else:
        faults = list({"untested": untested, "broken": broken}[verb]())
        sys.exit("\n".join(faults) or None)
