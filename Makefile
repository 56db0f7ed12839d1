# Label Studio does not run on 3.14.
FITS := -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))'
PYTHON ?= $(shell for one in python3 python3.13 python3.12 python3.11; do $$one $(FITS) 2>/dev/null && echo $$one && break; done)
VENV ?= .venv
BIN := $(VENV)/bin
# Few of the modules are ever imported, and those are compiled then.
INSTALL := $(BIN)/python -m pip install --constraint constraints.txt --no-compile
# Without a GPU, PyTorch's CPU build spares gigabytes. Whoever has chosen pip's sources keeps to those.
TORCH_INDEX ?= $(shell [ "$$(uname)" = Linux ] && ! command -v nvidia-smi >/dev/null \
	&& ! $(BIN)/python -m pip config list | grep -E 'index-url|find-links' >/dev/null \
	&& echo https://download.pytorch.org/whl/cpu)
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run test live-tests live-half live-rest worker-tests quick-tests long-tests lint

# For your own texts: make run ARGS="texts.txt --labels Drug,Dose"
run: $(VENV)/.run
	@exec $(BIN)/spanloop start $(ARGS)

# In four lanes at once. The live tests keep the priority: Label Studio's time limits are short.
test: $(VENV)/.test
	@$(MAKE) --jobs=4 --keep-going $(if $(filter output-sync,$(.FEATURES)),--output-sync) live-tests worker-tests quick-tests

PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest
# The dashboard is last, since its assessments wait for idle CPU time.
HALF := $(patsubst %,tests/live/test_%.py,doctor editor manual methods plugin savings scale start dashboard)

quick-tests: $(VENV)/.test
	nice -n 5 env $(PYTEST) --ignore tests/live -m "not long" $(ARGS)

live-tests: live-half live-rest
live-half: $(VENV)/.test
	$(PYTEST) $(HALF) -m "not long" $(ARGS)
live-rest: $(VENV)/.test
	$(PYTEST) tests/live $(addprefix --ignore=,$(HALF)) -m "not long" $(ARGS)

# They skip without PostgreSQL and Redis.
worker-tests: $(VENV)/.test
	$(PYTEST) tests/live --workers -m "(service or workers) and not long" $(ARGS)

long-tests: $(VENV)/.test
	$(BIN)/python -m pytest -m long $(ARGS)
	$(BIN)/python -m pytest -m "long and (service or workers)" --workers $(ARGS)

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/.made:
	@$(or $(PYTHON),false) $(FITS) || { echo 'This needs Python 3.11, 3.12 or 3.13. Name one: make PYTHON=path' >&2; false; }
	$(PYTHON) -m venv $(VENV)
	@touch $@

$(VENV)/.run: pyproject.toml constraints.txt | $(VENV)/.made
	$(INSTALL) --upgrade pip
	-$(if $(TORCH_INDEX),$(INSTALL) --no-deps --retries 1 --index-url $(TORCH_INDEX) torch)
	$(INSTALL) --editable '.[studio,plugin]'
	$(INSTALL) --no-deps label-studio-ml
	@touch $@

# The browser test uses the system's Chromium, or else one that Playwright downloads.
$(VENV)/.test: $(VENV)/.run
	$(INSTALL) --editable '.[studio,plugin,dev]'
	[ -n "$$CHROMIUM" ] || command -v chromium || command -v chromium-browser || $(BIN)/playwright install chromium
	touch $@
