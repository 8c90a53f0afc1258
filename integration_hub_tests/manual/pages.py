"""Reads the manual's pages: their headings, fenced blocks and links."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

_FENCE = r"^(?P<indent> *)(?P<fence>`{3,}|~{3,}) *(?P<language>\w*).*\n(?P<text>(?:.*\n)*?) *(?P=fence)$"
_PART = re.compile(rf"{_FENCE}|^#+ (?P<heading>.+)$", re.MULTILINE)


@dataclass(frozen=True)
class Block:
    page: str  # Its path under docs/, or ../README.md.
    anchor: str  # That of the heading above it.
    language: str
    text: str

    def is_in(self, place):
        """A place is `page` or `page#anchor`."""
        return place in (self.page, f"{self.page}#{self.anchor}")


def _parts(text):
    """Each heading and block, with the anchor that GitHub gives its section."""
    anchor, seen = "", Counter()
    for part in _PART.finditer(text):
        if part["heading"]:
            slug = re.sub(r"[^\w\- ]", "", part["heading"].lower()).replace(" ", "-")
            anchor = f"{slug}-{seen[slug]}" if seen[slug] else slug
            seen[slug] += 1
        yield anchor, part


def blocks_of(page, text):
    return [
        Block(page, anchor, part["language"], re.sub(f"(?m)^{part['indent']}", "", part["text"]))
        for anchor, part in _parts(text)
        if part["fence"]
    ]


@cache
def all_blocks():
    names = ["../README.md", *(path.relative_to(ROOT / "docs").as_posix() for path in PAGES[1:])]
    return [
        block
        for name, path in zip(names, PAGES, strict=True)
        for block in blocks_of(name, path.read_text(encoding="utf-8"))
    ]


def broken_links(page):
    prose = re.sub(rf"{_FENCE}|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE)
    links = re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose)
    return [link for link in links if not _resolves(page, *link.partition("#")[::2])]


def _resolves(page, path, anchor):
    target = page.parent / path if path else page
    if not (anchor and target.is_file()):
        return target.exists() and not anchor
    return anchor in {each for each, _ in _parts(target.read_text(encoding="utf-8"))}
