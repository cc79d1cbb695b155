"""Remake the manual's pictures and printed output, by running the code that stands beside them."""

import contextlib
import io
import re
import tempfile

import matplotlib.pyplot as plt
from PIL import Image

from scripts.pages import BLOCK, ROOT, text_of

DOTS_PER_INCH = 100
# A small palette keeps each file to a few kilobytes.
COLOURS = 128


def run(page):
    """Run a page's code, put its output in the page, and return its variables."""
    variables = {}

    def with_output(block):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(block["code"], variables)
        if block["shown"] is None:
            return block[0]
        return f"```python\n{block['code']}```\n\n```text\n{printed.getvalue()}```"

    page.write_text(BLOCK.sub(with_output, text_of(page)), encoding="utf-8")
    return variables


def save_pictures(page):
    """The open figures are the page's pictures, in order."""
    paths = [page.parent / name for name in re.findall(r"\]\((\S+\.png)\)", text_of(page))]
    for number, path in zip(plt.get_fignums(), paths, strict=True):
        plt.figure(number).savefig(path, dpi=DOTS_PER_INCH)
        Image.open(path).convert("RGB").quantize(COLOURS, Image.Quantize.MAXCOVERAGE).save(path)
    plt.close("all")


if __name__ == "__main__":
    plt.switch_backend("agg")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        # The README's code needs no extras, so it does not draw its own picture.
        run(ROOT / "README.md")["result"].plot().figure.set_size_inches(5, 2.2)
        save_pictures(ROOT / "README.md")
        for page in ROOT / "docs/tutorial.md", ROOT / "docs/plots.md":
            run(page)
            save_pictures(page)
