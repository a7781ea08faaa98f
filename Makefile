# Every target sets up what it needs in .conda/, from conda-forge.
ENV := $(CURDIR)/.conda
CONDA ?= $(or $(MAMBA_EXE),$(shell command -v micromamba || command -v mamba || command -v conda),$(CONDA_EXE))
export PATH := $(ENV)/bin:$(PATH)
# Lets pip, which builds in a folder of its own with the same environment, reuse compiled files.
export CCACHE_BASEDIR := $(subst $() ,:,$(addprefix $(CURDIR)/,build include python src tests))

EXAMPLE := tests/models/qwen35_prefill
IN_PARALLEL = --numprocesses $$(getconf _NPROCESSORS_ONLN) --maxprocesses 8 --dist loadfile --no-loadscope-reorder
SOURCES = git ls-files --cached --others --exclude-standard

.DEFAULT_GOAL := run
.PHONY: run cli build test test-soak lint format clean
.NOTPARALLEL:
include $(wildcard make/*.mk)

run: cli ## Run a small Qwen3.5 model with random weights, and compare it with its reference
	anybf16 run $(EXAMPLE)/model.onnx --inputs $(EXAMPLE)/test_data_set_0 --expect $(EXAMPLE)/test_data_set_0

cli: .conda/.base ## Build only the anybf16 tool
	$(call build_preset,cli)

build: .conda/.dev ## Build the tools, the Python package and the tests
	$(call build_preset,dev)

test: build dist test-torch $(TEST_PREREQUISITES) ## Run the C++ and the Python tests
	ctest --preset dev --parallel $$(getconf _NPROCESSORS_ONLN)
	python -m pytest $(IN_PARALLEL)

test-soak: build ## Keep the server busy with 64 clients for ten minutes
	ANYBF16_SOAK_SECONDS=600 python -m pytest -s tests/python/serve/test_soak.py

lint: build ## Check formatting, clang-tidy, ruff and mypy
	$(SOURCES) '*.cpp' '*.hpp' '*.h' '*.cu' '*.cl' | xargs clang-format --dry-run --Werror
	ruff check
	ruff format --check
	mypy
	run-clang-tidy -quiet -hide-progress -p build/release -extra-arg=-Wno-ignored-optimization-argument '^(?!.*/\.conda)'

format: build ## Format the code, and rewrite the table of operators
	python tools/operator_table.py > docs/operators.md
	$(SOURCES) '*.cpp' '*.hpp' '*.h' '*.cu' '*.cl' | xargs clang-format -i
	ruff check --fix-only
	ruff format

clean:
	rm -rf build

define build_preset
	cmake --preset $(1) --log-level=WARNING
	cmake --build --preset $(1) --parallel $$(getconf _NPROCESSORS_ONLN)
	cmake --install build/release > /dev/null
endef

# $(call install_packages,PREFIX,FILE) makes the environment, or adds to it.
define install_packages
	@test -n "$(CONDA)" || { echo "anybf16 installs its dependencies with micromamba, mamba or conda, and found none."; \
	  echo "Install one, for example by https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"; exit 1; }
	CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true "$(CONDA)" env $$(test -d "$(1)/conda-meta" && echo update || echo create) \
	  --quiet --prefix "$(1)" --file $(2)
endef

.conda/.base: environment.yml
	$(call install_packages,$(ENV),$<)
	touch $@

.conda/.dev: environment-dev.yml pyproject.toml .conda/.base
	$(call install_packages,$(ENV),$<)
	python -m pip install --quiet --root-user-action=ignore --group test --group serve
	touch $@
