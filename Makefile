PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

# Tests that need no download, no browser and no kernel.
QUICK := tests/algebra tests/facts tests/plot tests/exercises tests/views/test_explore.py \
	tests/gradients/test_probe.py tests/editing/test_edits.py
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

.PHONY: lab experiment test quick lint site test-site test-slurm test-device test-wheel test-lowest

lab: $(READY)
	$(BIN)/lpakit lab notebooks $(ARGS)

experiment: $(READY)
	$(BIN)/lpakit run $(ARGS)

# Two processes of one thread each. A notebook's cells must stay in one process.
test: $(READY)
	$(ONE_THREAD) $(BIN)/pytest -n 2 --dist loadfile $(ARGS)

quick: $(READY)
	HF_HUB_OFFLINE=1 $(ONE_THREAD) $(BIN)/pytest -q -n 2 --dist loadfile $(QUICK) $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

site: $(READY)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[site]'
	$(BIN)/python -m tools.site $(ARGS)

test-site: site
	LPAKIT_SITE=site $(BIN)/pytest -n 2 tests/course/test_site.py

# The launcher on a real Slurm of one node. On Debian: apt-get install slurmctld slurmd slurm-client munge
test-slurm: $(READY)
	$(ONE_THREAD) tests/runs/with_slurm.sh $(BIN)/pytest tests/runs/test_slurm.py $(ARGS)

# The steps of the device check on tiny models, with no network and an empty cache.
test-device: $(READY)
	$(BIN)/python -m benchmarks.device --device cpu --small

# The built wheel, in a new environment and away from the checkout.
test-wheel:
	PYTHON=$(PYTHON) tools/try_wheel.sh

# The quick tests, on the lowest versions that pyproject.toml allows.
test-lowest:
	PYTHON=$(PYTHON) $(ONE_THREAD) tools/try_lowest.sh $(QUICK)

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("lpakit needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[lab,test]'
	touch $@
