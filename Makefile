PYTHON ?= python3
BIN = .venv/bin
INSTALL = $(BIN)/pip install --quiet $(if $(CI),--constraint .ci/constraints.txt)
ONE_THREAD = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

.PHONY: demo test test-slow test-lowest test-install lint docs bench calibrate pictures

demo: .venv/core
	$(BIN)/python examples/pima.py

test: .venv/dev
	$(ONE_THREAD) $(BIN)/python -m pytest -n 2 -m "not slow"

test-slow: .venv/dev
	$(ONE_THREAD) $(BIN)/python -m pytest -n 2 -m slow

test-lowest:
	.ci/lowest -n 2 -m "not slow"

test-install:
	.ci/installs

docs: .venv/docs
	$(BIN)/mkdocs build

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/bench
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.methods
	$(BIN)/python -m benchmarks.adapters
	$(BIN)/python -m benchmarks.adapters.floor
	$(BIN)/python -m benchmarks.latent
	$(BIN)/python -m benchmarks.parallel
	$(BIN)/python -m benchmarks.priors
	$(BIN)/python -m benchmarks.planets --planets 1 2
	$(BIN)/python -m benchmarks.wide
	$(BIN)/python -m benchmarks.features

calibrate: .venv/core
	$(BIN)/python -m benchmarks.calibration

pictures: .venv/dev
	$(BIN)/python -m scripts.refresh_pages

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml | $(BIN)/pip
	$(INSTALL) --editable .
	touch $@

.venv/dev: pyproject.toml .ci/constraints.txt | $(BIN)/pip
	$(INSTALL) --editable ".[all,dev]"
	touch $@ .venv/core

.venv/docs: pyproject.toml .ci/constraints.txt | $(BIN)/pip
	$(INSTALL) --editable ".[docs]"
	touch $@ .venv/core

.venv/bench: .venv/dev
	$(INSTALL) --editable ".[bench]"
	touch $@
