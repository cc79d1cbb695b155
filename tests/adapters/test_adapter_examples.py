import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "library", "winner"),
    [
        ("pymc_robust_regression", "pymc", "t"),
        ("bambi_model_choice", "bambi", "count ~ dose"),
        ("numpyro_dose_response", "numpyro", "effect"),
        ("from_dynesty", "numpy", "line"),
    ],
)
def test_example_prefers_the_right_model(name, library, winner, capsys):
    pytest.importorskip(library)
    runpy.run_path(str(EXAMPLES / f"{name}.py"))
    table = capsys.readouterr().out.split(" probability\n")[1]
    assert table.startswith(winner + "  ")
