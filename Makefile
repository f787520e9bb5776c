PYTHON ?= python3
ifeq ($(OS),Windows_NT)
BIN := .venv/Scripts
else
BIN := .venv/bin
endif
READY := .venv/installed

.PHONY: run test lint screenshots lock

run: $(READY)
	$(BIN)/python -m studio

test: $(READY)
	$(BIN)/python -m pytest -n auto

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

screenshots: $(READY)
	$(BIN)/python scripts/screenshots.py

# Needs uv.
lock:
	uv pip compile -q --universal --python-version 3.11 --generate-hashes --extra dev --no-header --no-annotate \
		pyproject.toml -o requirements.lock

$(READY): requirements.lock
	@$(PYTHON) -c "import sys; sys.exit(sys.version_info < (3, 11) and 'Python 3.11 or newer is needed: make PYTHON=python3.12')"
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --require-hashes -r requirements.lock
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	@$(PYTHON) -c "open('$@', 'w').close()"
