# Each target sets up what it needs in .venv, and rebuilds the kernel when native/ has changed.
#   make demo [DATA=folder]   the main job, on generated tables or on class folders of yours
#   make test [ARGS=...]      the tests; ARGS go to pytest
#   make test-all [ARGS=...]  the same, with the further seeds, frameworks, jobs and real servers marked slow
#   make bench [ARGS=...]     the benchmarks beside their peers; ARGS are their names
#   make petastorm            the real petastorm, in an environment of its own, reads what we write
#   make docs                 the manual as a site, in build/site
#   make reference            rewrite docs/api/ from the docstrings
#   make lint                 ruff, mypy and the import layers
#   make sanitize             the kernel's tests under the address and undefined-behaviour sanitizers
#   make fuzz [ARGS=...]      the fuzzers; ARGS are their names, and --seconds for each
#   make installs [ARGS=...]  the wheel, the sdist, a git URL and each extra, in clean environments
#   make oldest               the tests that need no framework, on the lowest stated dependencies
#   make newest [PYTHON=...]  the same on the latest dependencies, and a Python of your choice
#   make free-threaded [FREE_PYTHON=...]  the same on a free-threaded Python, which `make bench` then uses too
#   make arm                  the kernel's tests on an emulated aarch64

PYTHON ?= python3
FREE_PYTHON ?= python3.14t
WERROR ?= OFF
KERNEL_TESTS := tests/records tests/table tests/text tests/literal tests/engine/test_shuffle.py \
  tests/images/test_decode_image.py tests/images/test_decode_images.py tests/images/test_shards.py \
  tests/schema/test_images.py tests/carbon/test_pages.py tests/carbon/test_pages_damage.py \
  tests/carbon/test_damage.py tests/global_shuffle/test_files.py tests/global_shuffle/test_index.py \
  tests/csv/test_kernel.py tests/csv/test_rows.py \
  tests/engine/test_generators.py tests/parquet/test_small_files.py
NO_FRAMEWORKS := --no-frameworks $(addprefix --ignore=tests/,bridges docs examples records_tensorflow trainers \
  tensorflow_parity ranks/test_torch_ranks.py defaults/test_workers.py sources/test_indexing.py \
  sources/test_libraries.py sources/test_sharing.py arrow/test_hugging_face.py \
  tokens/test_tokenize.py cli/test_tokenize.py)

BIN := .venv/bin
SERVERS := .venv/servers
TOKENIZERS := .venv/tokenizers-1
export PATH := $(CURDIR)/$(BIN):$(PATH)
# Packages are installed uncompiled, and without a cache each process compiles a framework again.
unexport PYTHONDONTWRITEBYTECODE
PIP_INSTALL := $(BIN)/python -m pip install -qq --disable-pip-version-check --no-compile
# An isolated build has nanobind at a new path each time, and so compiles everything again.
BUILD := $(PIP_INSTALL) --no-build-isolation --config-settings=cmake.define.HEADRACE_WERROR=$(WERROR)
PYTEST := -m pytest -q --numprocesses=auto --maxprocesses=4 --dist=worksteal
# Followed by an extra, the mark that headrace is installed with it.
INSTALLED := .venv/installed-werror-$(WERROR)-with

.PHONY: demo test test-all bench docs reference petastorm lint sanitize sanitized
.PHONY: ci wheel fuzz installs oldest newest free-threaded arm clean

demo: $(INSTALLED)-all
	@$(BIN)/python examples/demo.py $${DATA:+"$$DATA"}

test: $(INSTALLED)-dev $(TOKENIZERS)
	$(BIN)/python $(PYTEST) -m "not slow" $(ARGS)

test-all: $(INSTALLED)-dev $(TOKENIZERS) $(SERVERS)/bin/weed
	PATH="$$PATH:$(CURDIR)/$(SERVERS)/bin" $(BIN)/python $(PYTEST) $(ARGS)

bench: $(INSTALLED)-peers $(TOKENIZERS)
	@$(BIN)/python -m benchmarks $(ARGS)

petastorm: $(INSTALLED)-all
	@$(BIN)/python -m benchmarks.real_petastorm

docs: .venv/build-tools
	@$(PIP_INSTALL) 'mkdocs>=1.6,<2'
	$(BIN)/mkdocs build --strict

reference: $(INSTALLED)-dev
	$(BIN)/python docs/reference.py

lint: $(INSTALLED)-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

sanitize: $(INSTALLED)-dev sanitized
	@.ci/sanitize $(PYTEST) -m "not slow" $(KERNEL_TESTS) $(SANITIZE_ARGS) $(ARGS)

# It gives way to the ordinary build, which everything else waits for.
sanitized: .venv/build-tools
	@BUILD="$(BUILD)" nice -n 5 .ci/build-sanitized

ci: test sanitize lint wheel

# Beside the other tests, more processes would only import everything again.
ci: SANITIZE_ARGS := --numprocesses=0 --thin-sweeps \
  -k "not (million_columns or too_many_columns or holds_little or hugging or library)"

wheel: $(INSTALLED)-dev
	@$(BIN)/python .ci/installs.py wheel

fuzz: $(INSTALLED)-dev
	@$(BIN)/python -m fuzz $(ARGS)

installs: $(INSTALLED)-dev
	@$(BIN)/python .ci/installs.py $(ARGS)

oldest newest: $(BIN)/uv
	@.ci/versions $@ $(PYTHON) $(PYTEST) $(NO_FRAMEWORKS) $(ARGS)

free-threaded: $(BIN)/uv
	@.ci/versions $@ $(FREE_PYTHON) $(PYTEST) $(NO_FRAMEWORKS) $(ARGS)

arm: $(BIN)/uv
	@.ci/arm -m pytest -q $(or $(ARGS),$(KERNEL_TESTS))

clean:
	rm -rf .venv build

.venv/build-tools: pyproject.toml
	@echo "Setting up .venv"
	@test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	@$(BIN)/python -c 'import tomllib; \
	  print(*tomllib.load(open("$<", "rb"))["build-system"]["requires"], sep="\n")' > $@.txt
	@$(PIP_INSTALL) -r $@.txt cmake ninja
	@touch $@

# nginx and an S3 server. Where they cannot be had, their tests skip and say so.
$(SERVERS)/bin/weed: | .venv/build-tools
	-micromamba create -qy -p "$(CURDIR)/$(SERVERS)" --override-channels -c conda-forge nginx seaweedfs

# transformers installs an earlier version, and both are tested.
$(TOKENIZERS): | .venv/build-tools
	@$(PIP_INSTALL) --no-deps --target $@ 'tokenizers>=1,<2'

$(BIN)/uv: | .venv/build-tools
	@$(PIP_INSTALL) uv

$(INSTALLED)-%: .venv/build-tools CMakeLists.txt $(shell find native)
	@echo "Building the kernel and installing headrace[$*]. The first time is slow."
	@$(BUILD) --editable ".[$*]"
	@touch $@
