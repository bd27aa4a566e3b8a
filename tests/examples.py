"""The fenced examples of the README and the manual."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Example:
    place: str
    text: str

    def __str__(self):
        return self.place

    @property
    def needs_the_demo(self):
        return "rowloom-demo" in self.text


def examples(*languages):
    found = [
        Example(f"{page.name}:{match.string.count(chr(10), 0, match.start()) + 1}", match[2])
        for page in PAGES
        for match in FENCE.finditer(page.read_text())
        if match[1] in languages
    ]
    assert found, languages
    return found
