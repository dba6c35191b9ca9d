PYTHON ?= python3
BIN := .venv/bin
# On a CUDA machine: make install EXTRAS=dev,vllm
EXTRAS ?= dev
# vLLM sets the versions of PyTorch and of much else itself.
TESTED := $(if $(findstring vllm,$(EXTRAS)),,--constraint constraints.txt)
INSTALLED := .venv/installed-$(EXTRAS)
# The tests mostly wait on imports, so two single-threaded processes are quickest.
# In the files' own order the long ones come early, since end_to_end/ precedes recipes/ and unit/.
PYTEST := OMP_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: install demo manual lint test test-all test-gpu gpu-bundle fuzz reference

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("coevo needs Python 3.11 or later: set PYTHON=")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --upgrade pip
	$(BIN)/python -m pip install --quiet $(TESTED) --editable '.[$(EXTRAS)]'
	touch $@

demo: install
	$(BIN)/coevo run
	@echo "To have coevo on your PATH:  source $(BIN)/activate" >&2

manual: install
	$(BIN)/mkdocs build

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint manual
	$(PYTEST)

test-all: lint manual
	$(PYTEST) -m '' --dist worksteal --durations 15
	$(BIN)/pytest tests/gpu --rehearse

test-gpu: install
	$(BIN)/pytest tests/gpu

# For a machine that has PyTorch and no network: unpack it there, and run tests/gpu/run.
gpu-bundle: dist/libraries.tar.xz
	git ls-files coevo coevo_core flows tasks tests/gpu tests/support \
		| tar -czf dist/gpu-check.tar.gz --files-from - -C dist libraries.tar.xz

dist/libraries.tar.xz: $(INSTALLED) tests/gpu/bundle.py
	$(BIN)/python tests/gpu/bundle.py $@ $(BUNDLE)

fuzz: install
	$(BIN)/python tests/support/fuzz.py
	$(PYTEST) -m hypothesis --hypothesis-profile fuzz

reference: install
	$(BIN)/python tests/reference.py > docs/reference.md
	$(BIN)/python tests/choosing.py > docs/choosing.md
