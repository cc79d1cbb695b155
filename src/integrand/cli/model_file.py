"""Run a user's Python file, and find its model."""

from __future__ import annotations

import runpy
import sys
from pathlib import Path

from integrand.errors import OptionError
from integrand.model.model import Model

USUAL_NAME = "model"


def model_in(file: str, name: str | None) -> Model:
    """The variable of this name. By default it is `model`, or else the file's only model."""
    path = Path(file)
    if not path.is_file():
        raise OptionError(f"There is no file {file!r}.")
    if path.suffix.lower() != ".py":
        raise OptionError(f"{file!r} is not a .py file. To read a saved result, use show.")
    # As under `python file`, it can import its neighbours. Its own arguments are none.
    sys.path.insert(0, str(path.resolve().parent))
    sys.argv = [file]
    try:
        variables = runpy.run_path(str(path.absolute()), run_name="__model__")
    except SystemExit as stop:
        raise OptionError(
            f"{file!r} called sys.exit({stop.code!r}). Put that part of it under "
            "if __name__ == '__main__'."
        ) from None
    models = {key: value for key, value in variables.items() if isinstance(value, Model)}
    if name is None:
        name = next(iter(models)) if len(models) == 1 else USUAL_NAME
    if name in models:
        return models[name]
    if models:
        raise OptionError(
            f"{file!r} has no Model named {name!r}. Choose among {list(models)} with --model."
        )
    if name in variables:
        raise OptionError(
            f"{name!r} in {file!r} is a {type(variables[name]).__qualname__}, and not an integrand "
            "Model. Make one with Model, from_pymc, from_numpyro or the like."
        )
    raise OptionError(
        f"{file!r} defines no model. At its top level, write {name} = integrand.Model(...)."
    )
