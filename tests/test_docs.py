"""The code in the manual, and the example behind `make demo`, run as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if "```python" in page.read_text()
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text("\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)))
    environment = os.environ | {"PYTHONPATH": str(ROOT), "MPLBACKEND": "Agg"}
    finished = subprocess.run(
        [sys.executable, script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert finished.returncode == 0, finished.stderr


def test_the_demo_gives_the_known_evidences(tmp_path):
    output = subprocess.check_output(
        [sys.executable, ROOT / "examples/pima.py"], cwd=tmp_path, text=True
    )
    found = re.findall(r"log evidence: (\S+) \(numerical error (\S+)\)", output)
    for (value, error), truth in zip(found, [-257.2326, -259.8576], strict=True):
        assert abs(float(value) - truth) < 4.5 * float(error) < 0.03
    assert "Bayes factor for leaving age out: 13." in output
