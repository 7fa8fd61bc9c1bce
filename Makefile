# Every target sets up what it needs in VENV and build/. docs/development.md describes them.
PYTHON ?= python3
VENV ?= .venv
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
# Options of the build that is installed in VENV. The CUDA module takes minutes, and test-nvcc builds it apart.
CUDA ?= OFF
WERROR ?= OFF
# Further options for pytest.
ARGS ?=
# The versions to install in VENV, and where its extension is built. ccache shares objects among folders of one depth.
CONSTRAINTS ?= constraints/locked.txt
BUILD ?= build/python
NEWEST_PYTHON ?= 3.15

SHELL := bash
bin := $(abspath $(VENV))/bin
python := $(bin)/python
pip_install := $(python) -m pip install --quiet --no-compile --constraint $(CONSTRAINTS)
# For the environments that a test sets up itself.
pinned := PIP_CONSTRAINT=$(abspath $(CONSTRAINTS))
pytest := $(python) -m pytest
stamps := $(VENV)/.make
native_sources := CMakeLists.txt $(shell find cmake csrc)

export PATH := $(bin):$(PATH)
# pip compiles nothing here, so Python must keep what it compiles, or each process that a test starts does it all again.
unexport PYTHONDONTWRITEBYTECODE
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

# The first use every core. The others mostly use one, so two run at once.
full_alone := lint docs test lint-workflows test-cpp test-tsan test-aarch64 test-clang test-slow test-lowest test-newest wheels
full_paired := test-installs test-emulator-full test-nvcc test-nvcc-oldest test-packaging
.PHONY: help demo lock format clean pictures test-full test-emulator test-lowest-quick always $(full_alone) $(full_paired)

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "%-20s %s\n", $$1, $$2 }' Makefile

demo: $(stamps)/demo ## Show the whole loop: shift, estimate, audit, decision; and write the README's files
	$(python) examples/demo.py
	$(python) examples/sample_files.py

test: $(stamps)/test ## The quick Python suite
	$(pytest) -n $(JOBS) --dist worksteal $(ARGS)

test-full: ## Every check; about an hour on two cores, and more the first time
	$(MAKE) --jobs=1 --keep-going $(full_alone); failed=$$?; \
	  $(MAKE) --jobs=2 --output-sync=target --keep-going $(full_paired) && exit $$failed

cpp_files = $(shell find csrc tests examples bench -type f | grep -E '\.(cpp|hpp|h|cu|cuh)$$')

lint: $(stamps)/lint ## ruff, clang-format, import-linter and mypy
	$(bin)/ruff check
	$(bin)/ruff format --check
	@echo clang-format --dry-run --Werror; $(bin)/clang-format --dry-run --Werror $(cpp_files)
	$(bin)/lint-imports --no-cache
	$(bin)/mypy

docs: $(stamps)/docs ## Build the manual in build/docs; a warning fails
	$(bin)/sphinx-build --quiet --fail-on-warning --keep-going --fresh-env docs build/docs

pictures: $(stamps)/test ## Draw the manual's pictures again
	$(python) docs/pictures.py

lint-workflows: | build/conda/actionlint ## actionlint on the release workflow
	build/conda/actionlint/bin/actionlint .github/workflows/*.yml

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

# $(call from_conda,PACKAGES) installs them from conda-forge in the target's folder.
from_conda = micromamba create --quiet --yes --prefix $(abspath $@) --override-channels --channel conda-forge $1
build/conda/nvcc:
	$(call from_conda,cuda-nvcc=12.0 gxx_linux-64=12)
build/conda/portable:
	$(call from_conda,gxx_linux-64=12 sysroot_linux-64=2.28)
build/conda/actionlint:
	$(call from_conda,actionlint)
build/conda/python-%:
	$(call from_conda,python=$*)

oldest := $(abspath build/conda/nvcc)
test-nvcc-oldest: $(stamps)/tools | build/conda/nvcc ## Compile the CUDA library with nvcc 12.0
	cmake -S . -B build/nvcc-oldest --log-level=WARNING -DCREDAL_FAST_CUDA=ON -DCMAKE_CUDA_ARCHITECTURES=80-real \
	  -DCMAKE_CUDA_COMPILER=$(oldest)/bin/nvcc -DCUDAToolkit_ROOT=$(oldest)/targets/x86_64-linux \
	  -DCMAKE_CUDA_HOST_COMPILER=$(oldest)/bin/x86_64-conda-linux-gnu-g++
	grep -q 'CMAKE_CUDA_COMPILER_VERSION "12.0' build/nvcc-oldest/CMakeFiles/*/CMakeCUDACompiler.cmake
	cmake --build build/nvcc-oldest --target credal_fast_cuda

test-clang: ## The C++ tests and the backend suite, built with Clang
	CXX=clang++ $(MAKE) test VENV=build/clang/venv BUILD=build/clang/python WERROR=ON ARGS=tests/backends
	CXX=clang++ $(MAKE) test-clang-cpp

.PHONY: test-clang-cpp
test-clang-cpp: $(stamps)/tools
	$(call cpp_tests,clang/cpp,-O2,)

# Every "name>=version" of pyproject.toml, as name==version.
build/floors.txt: pyproject.toml
	@mkdir -p build
	grep -oE '"[a-z][][A-Za-z0-9_,-]*>=[0-9.]+"' $< | sed -E 's/"//g; s/\[.*\]//; s/>=/==/' | sort -u >$@

lowest := PYTHON=build/conda/python-3.10/bin/python CONSTRAINTS=constraints/lowest.txt BUILD=build/python-lowest
test-lowest: | build/conda/python-3.10 ## The quick suite on the lowest declared versions
	$(MAKE) test $(lowest) VENV=build/lowest/venv

test-lowest-quick: | build/conda/python-3.10 ## A part of that, without torch, Dask and a browser
	$(MAKE) test-libraries $(lowest) VENV=build/lowest/quick

# The tests that lean most on other libraries.
.PHONY: test-libraries
test-libraries: $(stamps)/files
	$(pip_install) pytest hypothesis openpyxl polars scikit-learn
	$(pytest) -q --targets numba tests/{tables,released,io,assess} tests/report/test_report.py

test-newest: | build/conda/python-$(NEWEST_PYTHON) ## The quick suite on the newest Python
	$(MAKE) test PYTHON=build/conda/python-$(NEWEST_PYTHON)/bin/python CONSTRAINTS=/dev/null \
	  VENV=build/newest/venv BUILD=build/python-newest

# The C++ runtime is linked in and hidden, so the wheel asks for nothing newer than glibc 2.28.
wheels: $(stamps)/tools | build/conda/portable ## Build a portable Linux wheel in dist/, and try it with no compiler
	$(pip_install) build auditwheel patchelf
	rm -rf build/wheel
	CXX=$(abspath build/conda/portable)/bin/x86_64-conda-linux-gnu-g++ CREDAL_FAST_CUDA=OFF \
	  LDFLAGS='-static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL' $(python) -m build --outdir build/wheel
	$(bin)/auditwheel repair --plat manylinux_2_28_x86_64 --wheel-dir build/wheel/portable build/wheel/*.whl
	$(PYTHON) -m venv build/wheel/venv
	PATH=/nonexistent build/wheel/venv/bin/pip install --quiet --only-binary :all: "$$(ls build/wheel/portable/*.whl)[demo]"
	cd build/wheel && export PATH=/nonexistent && venv/bin/python ../../tests/packaging/installed.py cpp && \
	  venv/bin/python ../../examples/demo.py
	mkdir -p dist && cp build/wheel/portable/*.whl build/wheel/*.tar.gz dist

test-emulator: $(stamps)/test ## The CUDA backend on the host's emulator, under ASan
	PYTHON=$(python) JOBS=$(JOBS) tests/cuda/check.sh $(ARGS)

test-emulator-full: $(stamps)/test ## The same, with the larger cases
	PYTHON=$(python) JOBS=$(JOBS) tests/cuda/check.sh --full $(ARGS)

test-packaging: $(stamps)/test ## The sdist, the wheel, the CMake package, and the examples that link to them
	$(pinned) $(pytest) tests/packaging -m 'packaging and not slow' $(ARGS)

test-installs: $(stamps)/test ## Installs from a git URL, with no compiler, static, and by add_subdirectory
	$(pinned) $(pytest) tests/packaging -m 'packaging and slow' $(ARGS)

# It keeps each pin that still fits. ARGS=--upgrade moves them all.
compile_lock := $(bin)/uv pip compile --quiet --no-annotate --custom-compile-command 'make lock' --python-version 3.10 \
  --extra test --group tools pyproject.toml
lock: build/floors.txt | $(python) ## Pin every package of the test environments again, in constraints/
	$(python) -m pip install --quiet uv
	$(compile_lock) --universal --extra lint --extra docs --output-file constraints/locked.txt $(ARGS)
	$(compile_lock) --constraints build/floors.txt --output-file constraints/lowest.txt $(ARGS)

format: $(stamps)/lint ## Rewrite the sources in the project's style
	$(bin)/ruff format
	@echo clang-format -i; $(bin)/clang-format -i $(cpp_files)

clean: ## Remove the builds, and keep the environment
	rm -rf build dist $(stamps)

$(python):
	$(PYTHON) -m venv $(VENV)

# The install is built without isolation, so setuptools is here for a dependency that has no wheel.
$(stamps)/tools: pyproject.toml $(filter-out /dev/null,$(CONSTRAINTS)) | $(python)
	$(pip_install) 'pip>=23.1' 'setuptools>=70.1' scikit-build-core pybind11 ninja $(if $(shell command -v cmake),,cmake)
	@mkdir -p $(@D) && touch $@

# Rewritten only when the options change, so that it dates the build.
options := -Ccmake.define.CREDAL_FAST_CUDA=$(CUDA) -Ccmake.define.CREDAL_FAST_WERROR=$(WERROR)
$(stamps)/options: always | $(stamps)/tools
	@echo '$(options)' | cmp -s - $@ || echo '$(options)' >$@

# An editable install with the extra of that name. mypy reads the packages that the tests use.
$(stamps)/lint: $(stamps)/test
$(addprefix $(stamps)/,demo docs files lint test): $(stamps)/tools $(stamps)/options $(native_sources)
	@echo "Installing credal_fast[$(@F)] in $(VENV). The first build takes a few minutes."
	$(pip_install) --no-build-isolation -Cbuild-dir=$(BUILD) $(options) --editable '.[$(@F)]'
	@touch $@
