PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
FOLDERS := algos benchmarks common envs hardware policies

.PHONY: setup train demo test lint bench links

setup: $(READY)

$(READY): requirements.txt pyproject.toml
	@$(PYTHON) install.py $(VENV)
	touch $@

train: $(READY)
	$(BIN)/python algos/ppo_consistency.py --curriculum adaptive $(ARGS)

demo: $(READY)
	$(BIN)/python benchmarks/demo.py $(ARGS)

test: $(READY)
	$(BIN)/python -m pytest -n 2 --dist loadfile $(ARGS)

lint: $(READY) links
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(READY)
	$(BIN)/pip install --quiet -e '.[bench]'
	$(BIN)/python benchmarks/speed.py $(ARGS)

# Type checkers and editors cannot follow an editable install's import hook, so they get links.
links:
	@mkdir -p build/typing/tiller
	@for folder in $(FOLDERS); do ln -sfn ../../../$$folder build/typing/tiller/$$folder; done

-include hardware/targets.mk
