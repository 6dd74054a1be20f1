PYTHON ?= python3
BIN := .venv/bin

.PHONY: serve test lint pins

serve: .venv/service-installed
	$(BIN)/riata serve

test: .venv/tools-installed
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/tools-installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs uv. Pins the versions that pyproject.toml allows, for every platform.
pins:
	uv pip compile --universal --python-version 3.11 --no-header --no-annotate --quiet \
		pyproject.toml --output-file requirements.txt
	uv pip compile --universal --python-version 3.11 --no-header --no-annotate --quiet \
		pyproject.toml --all-extras --constraint requirements.txt --output-file requirements-dev.txt

.venv/service-installed: pyproject.toml requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.txt --editable .
	touch $@

.venv/tools-installed: .venv/service-installed requirements-dev.txt
	$(BIN)/pip install --quiet --requirement requirements-dev.txt
	touch $@
