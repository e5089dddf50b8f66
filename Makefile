PYTHON ?= python3
BIN := .venv/bin
PACKAGES := app data_catalog flows models tasks
# CI passes CONSTRAINTS=constraints.txt; users get the newest versions that pyproject.toml allows.
PINS := $(if $(CONSTRAINTS),--constraint $(CONSTRAINTS))
STRICT := --config-settings editable_mode=strict

.PHONY: install demo lint test

$(BIN)/python:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --upgrade pip

.venv/has-%: pyproject.toml $(CONSTRAINTS) | $(BIN)/python
	$(BIN)/python -m pip install $(PINS) $(STRICT) --editable ".[$*]" > .venv/pip.log 2>&1 || (tail -n 30 .venv/pip.log; exit 1)
	@touch $@ .venv/has-demo
.PRECIOUS: .venv/has-%

# A strict editable install links file by file, so it is redone whenever the list of files changes.
install: .venv/has-demo
	@files="$$PWD $$(find $(PACKAGES) ! -type d ! -name '*.pyc' | sort)"; \
	if [ ! -d build ] || [ "$$files" != "$$(cat .venv/linked 2>/dev/null)" ]; then \
		$(BIN)/python -m pip install --no-deps $(STRICT) --editable . > .venv/pip.log 2>&1 || { tail -n 30 .venv/pip.log; exit 1; }; \
		echo "$$files" > .venv/linked; \
	fi

demo: install
	@$(BIN)/python examples/demo.py demo "$(VIDEOS)"

lint: .venv/has-test install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p reelmill
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest -n 2 --dist loadfile
