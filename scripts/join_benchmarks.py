"""A MkDocs hook that makes one page of the files in docs/benchmarks."""

import re
from pathlib import Path

from markdown.extensions.toc import slugify

FOLDER = Path(__file__).parents[1] / "docs" / "benchmarks"
PAGE = "README.md"
# The other parts follow in alphabetical order.
FIRST = "fit.md"


def on_page_markdown(markdown, page, **_):
    paths = sorted(FOLDER.glob("*.md"), key=lambda path: (path.name != FIRST, path.name))
    parts = {path: path.read_text(encoding="utf-8") for path in paths if path.name != PAGE}
    source = Path(page.file.abs_src_path)
    if source == FOLDER / PAGE:
        markdown = "\n".join([markdown, *parts.values()])

    def relinked(link):
        """A link to a part leads to its heading on the joined page."""
        if (part := parts.get((source.parent / link["file"]).resolve())) is None:
            return link[0]
        anchor = link["anchor"] or "#" + slugify(part.partition("\n")[0], "-")
        return f"]({Path(link['file']).with_name(PAGE).as_posix()}{anchor})"

    return re.sub(r"\]\((?P<file>[\w./-]+\.md)(?P<anchor>#[\w-]+)?\)", relinked, markdown)
