"""The code on a page of the manual, and the output that the page shows for it."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
# A block of text right after a block of Python is what that prints.
BLOCK = re.compile(r"```python\n(?P<code>.*?)```(\n\n```text\n(?P<shown>.*?)```)?", re.DOTALL)


def text_of(page):
    return page.read_text(encoding="utf-8")


def blocks_of(page):
    return list(BLOCK.finditer(text_of(page)))


def commands_of(page):
    """The page's calls of the `integrand` command."""
    return re.findall(r"^integrand [a-z]+ \S+\.(?:py|integrand)\b.*", text_of(page), re.MULTILINE)
