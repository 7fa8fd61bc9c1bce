# Every target sets up what it needs in VENV and build/. docs/development.md describes them.
PYTHON ?= python3
VENV ?= .venv
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
# Options of the build that is installed in VENV. The CUDA module takes minutes, and test-nvcc builds it apart.
CUDA ?= OFF
WERROR ?= OFF
# Further options for pytest.
ARGS ?=

SHELL := bash
bin := $(abspath $(VENV))/bin
python := $(bin)/python
pip_install := $(python) -m pip install --quiet --no-compile --constraint constraints.txt
pytest := $(python) -m pytest
stamps := $(VENV)/.make
native_sources := CMakeLists.txt $(shell find cmake csrc)

export PATH := $(bin):$(PATH)
# One name for the compiler in every build, since ccache tells c++ from g++.
ifeq ($(origin CXX),default)
export CXX := c++
endif
export CMAKE_GENERATOR ?= Ninja
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)
ifneq ($(shell command -v ccache),)
export CMAKE_CXX_COMPILER_LAUNCHER ?= ccache
export CMAKE_CUDA_COMPILER_LAUNCHER ?= ccache
export CCACHE_BASEDIR ?= $(CURDIR)
endif

full := test lint test-cpp test-nvcc test-emulator-full test-packaging test-slow test-tsan test-aarch64 test-installs
.PHONY: help demo format clean test-full test-emulator always $(full)

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "%-20s %s\n", $$1, $$2 }' Makefile

demo: $(stamps)/demo ## Show the whole loop: shift, estimate, audit, decision
	$(python) examples/demo.py

test: $(stamps)/test ## The quick Python suite
	$(pytest) -n $(JOBS) --dist worksteal $(ARGS)

test-full: ## Every check below, one after another
	$(MAKE) -j1 --keep-going $(full)

cpp_files = $(shell find csrc tests examples bench -type f | grep -E '\.(cpp|hpp|h|cu|cuh)$$')

lint: $(stamps)/lint ## ruff, clang-format, import-linter and mypy
	$(bin)/ruff check
	$(bin)/ruff format --check
	@echo clang-format --dry-run --Werror; $(bin)/clang-format --dry-run --Werror $(cpp_files)
	$(bin)/lint-imports --no-cache
	$(bin)/mypy

test-slow: $(stamps)/test ## The Python tests that are marked slow
	$(pytest) -n $(JOBS) --dist worksteal -m 'slow and not packaging' $(ARGS)

# $(call cpp_tests,FOLDER,COMPILER FLAGS,CMAKE OPTIONS)
define cpp_tests
cmake -S . -B build/$1 --log-level=WARNING -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS='$2' $3 \
  -DCREDAL_FAST_TESTS=ON -DCREDAL_FAST_WERROR=ON -DCREDAL_FAST_CUDA=OFF
cmake --build build/$1
ctest --test-dir build/$1 --parallel $(JOBS) --output-on-failure --no-tests=error
endef

address_and_undefined := address,undefined
test-cpp: $(stamps)/tools ## The C++ tests on each instruction set, under ASan and UBSan
	$(call cpp_tests,address,-Og -g1,-DCREDAL_FAST_SANITIZE=$(address_and_undefined))

test-tsan: $(stamps)/tools ## The C++ tests under TSan
	$(call cpp_tests,thread,-O1 -g1,-DCREDAL_FAST_SANITIZE=thread)

test-aarch64: $(stamps)/tools ## The C++ tests, cross-compiled and run by qemu-user
	$(call cpp_tests,aarch64,-O2,-DCMAKE_TOOLCHAIN_FILE=$(CURDIR)/cmake/aarch64-qemu.cmake)

test-nvcc: $(stamps)/tools ## Compile the CUDA backend; a warning or a register spill fails
	cmake -S . -B build/nvcc --log-level=WARNING -DCREDAL_FAST_CUDA=ON -DCREDAL_FAST_WERROR=ON -DCREDAL_FAST_PYTHON=ON \
	  -DPython_EXECUTABLE=$(python) -Dpybind11_DIR="$$($(python) -m pybind11 --cmakedir)"
	cmake --build build/nvcc --target _credal_fast_cuda

test-emulator: $(stamps)/test ## The CUDA backend on the host's emulator, under ASan
	PYTHON=$(python) JOBS=$(JOBS) tests/cuda/check.sh $(ARGS)

test-emulator-full: $(stamps)/test ## The same, with the larger cases
	PYTHON=$(python) JOBS=$(JOBS) tests/cuda/check.sh --full $(ARGS)

test-packaging: $(stamps)/test ## The sdist, the wheel, the CMake package, and the examples that link to them
	$(pytest) tests/packaging -m 'packaging and not slow' $(ARGS)

test-installs: $(stamps)/test ## Installs from a git URL, with no compiler, static, and by add_subdirectory
	$(pytest) tests/packaging -m 'packaging and slow' $(ARGS)

format: $(stamps)/lint ## Rewrite the sources in the project's style
	$(bin)/ruff format
	@echo clang-format -i; $(bin)/clang-format -i $(cpp_files)

clean: ## Remove the builds, and keep the environment
	rm -rf build dist $(stamps)

$(python):
	$(PYTHON) -m venv $(VENV)

$(stamps)/tools: pyproject.toml constraints.txt | $(python)
	$(pip_install) scikit-build-core pybind11 ninja $(if $(shell command -v cmake),,cmake)
	@mkdir -p $(@D) && touch $@

# Rewritten only when the options change, so that it dates the build.
options := -Ccmake.define.CREDAL_FAST_CUDA=$(CUDA) -Ccmake.define.CREDAL_FAST_WERROR=$(WERROR)
$(stamps)/options: always | $(stamps)/tools
	@echo '$(options)' | cmp -s - $@ || echo '$(options)' >$@

# An editable install with the extra of that name. mypy reads the packages that the tests use.
$(stamps)/lint: $(stamps)/test
$(stamps)/demo $(stamps)/test $(stamps)/lint: $(stamps)/tools $(stamps)/options $(native_sources)
	@echo "Installing credal_fast[$(@F)] in $(VENV). The first build takes a few minutes."
	$(pip_install) --no-build-isolation -Cbuild-dir=build/python $(options) --editable '.[$(@F)]'
	@touch $@
