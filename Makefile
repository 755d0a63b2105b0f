# Each target installs what it lacks: Python packages into $(VENV), system packages through apt.
PYTHON ?= python3
VENV ?= .venv
export PYTHON
# The tests start hundreds of processes, which would each compile the sources again.
unexport PYTHONDONTWRITEBYTECODE

BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check
# The development tools are large, and few of their modules are ever imported.
INSTALL_TOOLS := $(INSTALL) --no-compile
PROBES := $(wildcard tests/probes/core_probes/*.p[xy][dx])
CORE := $(shell find cython_src -name '*.pyx' -o -name '*.px[di]' -o -name '*.h')

.PHONY: demo install environment core packages test lint bench wheels bundle test-arm \
	test-install instructions test-home-assistant test-ros2 test-system pan-tilt-benchmark \
	test-pan-tilt test-sitl compare figures study train clean

demo: install
	$(BIN)/edgetrack demo

install: $(VENV)/.dependencies $(VENV)/.edgetrack

environment: packages core

# These two install disjoint packages, so .ci/run runs them concurrently.
core: $(VENV)/.edgetrack $(VENV)/.probes
packages: $(VENV)/.dependencies $(VENV)/.test $(VENV)/.train $(VENV)/.lint $(VENV)/.cross

test: install $(VENV)/.test $(VENV)/.lint $(VENV)/.probes $(VENV)/.train
	$(BIN)/pytest $(ARGS)

lint: environment
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH="$(BIN):$$PATH" cython-lint $(filter-out %.h,$(CORE)) $(PROBES)
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/shellcheck .ci/run $(wildcard tools/*.sh deploy/*.sh)

bench: install $(VENV)/.test
	$(BIN)/pytest tests/performance $(ARGS)

wheels: $(VENV)/.cross
	$(BIN)/python -m tools.wheels $(ARGS)

bundle: $(VENV)/.cross
	$(BIN)/python -m tools.bundle $(BOARD)

test-arm: install $(VENV)/.test $(VENV)/.cross
	$(BIN)/pytest tests/arm $(ARGS)

test-install: install $(VENV)/.test $(VENV)/.cross
	tools/system-packages.sh install
	$(BIN)/pytest tests/install $(ARGS)

test-home-assistant: install $(VENV)/.test $(VENV)/.cross
	$(BIN)/pytest tests/home_assistant $(ARGS)

test-ros2: install $(VENV)/.test $(VENV)/.cross
	$(BIN)/pytest tests/ros2 $(ARGS)

test-system: install $(VENV)/.test $(VENV)/.cross
	tools/system-packages.sh system
	$(BIN)/pytest tests/system $(ARGS)

# SITL listens on every interface, so it runs in a network namespace.
test-sitl: install $(VENV)/.test
	EDGETRACK_SITL="$(SITL)" PATH="$$PATH:/usr/sbin" unshare --map-root-user --net \
		sh -c 'ip link set lo up && exec "$$@"' sh $(BIN)/pytest tests/sitl $(ARGS)

test-pan-tilt: install $(VENV)/.test
	$(BIN)/pytest tests/pan_tilt $(ARGS)

pan-tilt-benchmark: install $(VENV)/.test
	$(BIN)/python -m tools.pan_tilt_benchmark $(ARGS)

instructions: install $(VENV)/.cross
	$(BIN)/python -m tools.instructions $(ARGS)

compare: install $(VENV)/.test $(VENV)/.cross $(VENV)/baselines
	PYTHONPATH=$(VENV)/baselines $(BIN)/python -m tools.compare $(ARGS)

figures: install $(VENV)/.test $(VENV)/.cross $(VENV)/baselines
	PYTHONPATH=$(VENV)/baselines $(BIN)/python -m tools.benchmark_report $(ARGS)

study: install $(VENV)/.test
	$(BIN)/python -m tools.ablation

train: install $(VENV)/.train
	$(BIN)/python -m tools.pretraining $(ARGS)

clean:
	rm -rf build tests/probes/build dist *.egg-info $(VENV)/.edgetrack $(VENV)/.probes
	find cython_src -name '*.so' -delete

$(VENV)/.pip:
	tools/system-packages.sh build
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) 'pip>=25.1'
	touch $@

$(VENV)/.dependencies: $(VENV)/.pip pyproject.toml
	sed -n '/^dependencies = /,/^]/s/^ *"\(.*\)",$$/\1/p' pyproject.toml > $@.txt
	$(INSTALL) --requirement $@.txt
	touch $@

$(VENV)/.edgetrack: $(VENV)/.pip pyproject.toml setup.py $(CORE)
	@echo "Installing edgetrack into $(VENV) and compiling its core"
	$(INSTALL) --no-deps --editable .
	touch $@

$(VENV)/.test: $(VENV)/.pip pyproject.toml tools/system-packages.sh
	tools/system-packages.sh test
	$(INSTALL_TOOLS) --group test
# Their dependencies include GUI packages and a second OpenCV, which the tests do not need.
	$(INSTALL_TOOLS) --no-deps 'MAVProxy>=1.8.75' 'trackeval==1.3.*' 'ipycam==1.3.0'
	touch $@

$(VENV)/.probes: $(VENV)/.edgetrack $(PROBES)
	$(INSTALL) --no-deps --force-reinstall ./tests/probes
	touch $@

$(VENV)/.train: $(VENV)/.pip pyproject.toml
	$(INSTALL_TOOLS) --group train
# ncnn runs the teacher network. Its dependencies include a second OpenCV.
	$(INSTALL_TOOLS) --no-deps ncnn
	touch $@

$(VENV)/.lint: $(VENV)/.pip pyproject.toml
	$(INSTALL_TOOLS) --group lint
	touch $@

$(VENV)/.cross: $(VENV)/.pip pyproject.toml tools/system-packages.sh
	tools/system-packages.sh cross
	$(INSTALL_TOOLS) --group cross
	touch $@

# OpenCV's trackers come in a package that also installs as cv2, so it has its own directory.
$(VENV)/baselines: $(VENV)/.pip
	$(INSTALL) --no-deps --upgrade --target $@ 'opencv-contrib-python-headless==5.1.*' ncnn
