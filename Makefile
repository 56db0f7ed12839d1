VENV ?= .venv
BIN := $(VENV)/bin
# uv finds the Python of .python-version, or else fetches it. Any python3 can install uv.
UV := $(VENV)/bootstrap/bin/uv --system-certs
INSTALL := $(UV) pip install --python $(VENV) --constraints constraints.txt
# Without a GPU, PyTorch's CPU build spares gigabytes. Whoever has chosen where packages come from keeps to that.
TORCH_INDEX ?= $(shell [ "$$(uname)" = Linux ] && ! command -v nvidia-smi >/dev/null \
	&& ! env | grep -qE '^(UV|PIP)_[A-Z_]*(INDEX|FIND_LINKS)' \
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

$(VENV)/.made: .python-version
	python3 -m venv --clear $(VENV)/bootstrap
	$(VENV)/bootstrap/bin/pip install --quiet uv
	$(UV) venv --allow-existing --seed $(if $(PYTHON),--python $(PYTHON)) $(VENV)
	@touch $@

$(VENV)/.run: pyproject.toml constraints.txt $(VENV)/.made
	-$(if $(TORCH_INDEX),$(INSTALL) --no-deps --default-index $(TORCH_INDEX) torch)
	$(INSTALL) --editable '.[plugin]'
	$(INSTALL) --no-deps label-studio-ml
	@touch $@

# The browser test uses the system's Chromium, or else one that Playwright downloads.
$(VENV)/.test: $(VENV)/.run
	$(INSTALL) --editable '.[plugin,dev]'
	[ -n "$$CHROMIUM" ] || command -v chromium || command -v chromium-browser || $(BIN)/playwright install chromium
	touch $@
