# uv finds or downloads the interpreter that .python-version names. If it is not installed, it goes into .tools.
PYTHON ?= python3
UV := $(shell uv --version >/dev/null 2>&1 && command -v uv || echo .tools/uv/bin/uv)
BIN := .venv/bin
PROFILE ?= cpu

# onnxruntime and onnxruntime-gpu install the same module, so each install excludes one of them.
GPU_FLAGS = $(if $(wildcard .tools/gpu),--extra gpu --excludes gpu-excludes.txt)
INSTALL = $(UV) pip install --quiet --python .venv --constraints constraints.txt $(GPU_FLAGS) \
	--requirements pyproject.toml --editable .
SERVER_PACKAGES := docker-compose etcd kubernetes-client kubernetes-server postgresql seaweedfs

.PHONY: serve test lint install install-gpu install-cpu triton loadtest bench constraints

serve: .venv/serving
	$(BIN)/rigatino serve $(ARGS)

test: .venv/development
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: .venv/development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy

# For example: make install EXTRAS='train torchscript'
install: .venv/serving
	$(INSTALL) $(addprefix --extra ,$(EXTRAS))

# The choice is recorded in .tools/gpu, which every later install reads.
install-gpu install-cpu: .venv/created
	mkdir -p .tools
	$(if $(filter install-gpu,$@),touch,rm -f) .tools/gpu
	$(UV) pip uninstall --quiet --python .venv onnxruntime onnxruntime-gpu
	$(MAKE) install

triton: .tools/triton/installed
	local-triton/run.sh --model-repository model_repository $(ARGS)

loadtest: .venv/development
	$(BIN)/python -m loadtest.run mix --profile $(PROFILE) $(if $(URL),--url $(URL))

bench: .venv/development .tools/triton/installed
	$(INSTALL) --extra bench
	$(BIN)/python -m benchmarks.run $(ARGS)

# torch and the CUDA libraries are left out: their versions depend on the extras.
constraints: | $(UV)
	$(UV) pip compile --quiet --all-extras --no-annotate --no-header --output-file .tools/resolved.txt --upgrade pyproject.toml
	echo '# The versions that are tested together. `make constraints` updates them.' > constraints.txt
	grep -Ev '^(torch|torchvision|triton|cuda-.*|nvidia-.*)==' .tools/resolved.txt >> constraints.txt

# Run outside the checkout, where pyenv would require the interpreter of .python-version.
.tools/uv/bin/uv:
	cd / && $(PYTHON) -m venv "$(CURDIR)/.tools/uv"
	.tools/uv/bin/python -m pip install --quiet uv

.venv/created: .python-version | $(UV)
	$(UV) venv --quiet --clear --seed .venv
	touch $@

.venv/serving: .venv/created pyproject.toml constraints.txt
	$(INSTALL) --extra mesh --extra text --extra triton
	touch $@

.venv/development: .venv/created pyproject.toml constraints.txt
	$(INSTALL) --extra dev
	touch $@ .venv/serving

# This Triton needs Python 3.12 with a shared libpython, and returns empty tensors with NumPy 2.
.tools/triton/installed: | $(UV)
	rm -rf .tools/triton
	micromamba create --quiet --yes --prefix ./.tools/triton --channel conda-forge python=3.12
	$(UV) pip install --quiet --python .tools/triton/bin/python 'numpy<2' onnxruntime==1.19.2
	$(UV) pip install --quiet --python .tools/triton/bin/python --no-deps nvidia-pytriton==0.7.0
	touch $@

.tools/servers/installed:
	micromamba create --quiet --yes --prefix ./.tools/servers --channel conda-forge $(SERVER_PACKAGES)
	touch $@

.tools/schemas/installed: tests/deployment/package.json
	mkdir -p .tools/schemas
	cp $< .tools/schemas
	npm install --silent --ignore-scripts --prefix .tools/schemas
	touch $@
