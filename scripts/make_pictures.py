"""Draw the pictures in docs/images, by running the code that stands beside them."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

ROOT = Path(__file__).parents[1]
DOTS_PER_INCH = 100
# A small palette keeps each file to a few kilobytes.
COLOURS = 128


def blocks_of(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def save(figure, name):
    path = ROOT / "docs" / "images" / name
    figure.savefig(path, dpi=DOTS_PER_INCH)
    plt.close(figure)
    Image.open(path).convert("RGB").quantize(COLOURS, Image.Quantize.MAXCOVERAGE).save(path)


def draw_readme():
    variables = {}
    exec(blocks_of(ROOT / "README.md")[0], variables)
    figure = variables["result"].plot().figure
    figure.set_size_inches(5, 2.2)
    save(figure, "readme.png")
    plt.close("all")


def draw_page(page):
    """The page's figures are its pictures, in order."""
    exec("\n".join(blocks_of(page)), {})
    names = re.findall(r"\]\(images/(.+?)\)", page.read_text(encoding="utf-8"))
    for number, name in zip(plt.get_fignums(), names, strict=True):
        save(plt.figure(number), name)


if __name__ == "__main__":
    plt.switch_backend("agg")
    draw_readme()
    draw_page(ROOT / "docs" / "plots.md")
