PYTHON ?= python3
BIN := .venv/bin
PACKAGES := app data_catalog flows models tasks
PIP := $(BIN)/python -m pip
# CI passes CONSTRAINTS=constraints.txt; users get the newest versions that pyproject.toml allows.
PINS := $(if $(CONSTRAINTS),--constraint $(CONSTRAINTS))
STRICT := --config-settings editable_mode=strict
HAS_IDLE_GPU := from reelmill.models.runtime.gpus import idle_gpu_note; raise SystemExit(not idle_gpu_note())

.PHONY: install demo lint pytest test

$(BIN)/python:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --upgrade pip

.venv/has-%: pyproject.toml $(CONSTRAINTS) | $(BIN)/python
	$(PIP) install $(PINS) $(STRICT) --editable ".[$*]" > .venv/pip.log 2>&1 || (tail -n 30 .venv/pip.log; exit 1)
	@touch $@ .venv/has-demo
.PRECIOUS: .venv/has-%

# A strict editable install links file by file, so it is redone whenever the list of files changes.
install: .venv/has-demo
	@files="$$PWD $$(find $(PACKAGES) ! -type d ! -name '*.pyc' | sort)"; \
	if [ ! -d build ] || [ "$$files" != "$$(cat .venv/linked 2>/dev/null)" ]; then \
		$(BIN)/python -m pip install --no-deps $(STRICT) --editable . > .venv/pip.log 2>&1 || { tail -n 30 .venv/pip.log; exit 1; }; \
		echo "$$files" > .venv/linked; \
	fi

# An NVIDIA GPU is of use only with the torch extra, which is too large to install everywhere.
demo: install
	@if $(BIN)/python -c "$(HAS_IDLE_GPU)"; then \
		echo "Installing torch for the NVIDIA GPU (about 5 GB)"; \
		rm -f .venv/has-torch; \
		$(MAKE) --no-print-directory .venv/has-torch; \
	fi
	@$(BIN)/python examples/demo.py demo "$(VIDEOS)"

lint: .venv/has-test install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p reelmill
	$(BIN)/lint-imports

pytest: .venv/has-test install
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

test: lint pytest
