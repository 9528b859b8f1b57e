# The first of these that runs.
PYTHON ?= $(shell for p in python$$(cat .python-version) python3; do $$p -c '' 2>/dev/null && echo $$p && break; done)
TORCH ?= torch
BIN := .venv/bin

.PHONY: quickstart test lint

quickstart: .venv/ready
	$(BIN)/python -m elrdgl.grid yaml/quickstart.yaml

test: .venv/ready
	$(BIN)/python -m pytest --numprocesses logical --maxprocesses 4 --dist worksteal

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/ready: pyproject.toml elrdgl/compat.py | .venv/dgl
	$(BIN)/pip install --quiet $(TORCH) --editable ".[dev]"
	touch $@

# DGL's last wheel is for Python 3.12. On later ones it reaches its library through ctypes.
.venv/dgl:
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-deps --python-version 3.12 "dgl>=2.1,<3" \
		--target "$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("platlib"))')"
	touch $@
