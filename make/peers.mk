# Work that needs PyTorch and other large packages, and so stays out of CI.
PEERS_PYTHON := .conda-peers/bin/python
EXPORTS := build/exports
SEED ?= 1
SIZE ?= 2

.PHONY: bench accuracy test-exports test-checkpoints test-published

bench: build .conda-peers/.rivals ## Time anybf16 beside its rivals, and rewrite docs/performance.md
	cmake --build --preset dev --target benchmarks
	$(PEERS_PYTHON) benchmarks/suite.py

accuracy: build .conda-peers/.ready ## Count the wrong results of PyTorch and ml_dtypes beside ours
	$(PEERS_PYTHON) examples/accuracy_table.py

test-exports: build .conda-peers/.ready ## Export models afresh, with SEED and SIZE, and test those
	$(PEERS_PYTHON) tools/make_models.py $(EXPORTS)/default --seed $(SEED) --size $(SIZE)
	$(PEERS_PYTHON) tools/make_models.py $(EXPORTS)/opset23 --seed $(SEED) --size $(SIZE) --opset 23
	ANYBF16_TEST_MODELS=$(EXPORTS) python -m pytest tests/python/session/test_models.py

test-checkpoints: build .conda-peers/.ready ## Download real models, export them and test those
	$(PEERS_PYTHON) -m pytest --capture=no tests/python/session/test_checkpoints.py

test-published: build ## Download published ONNX files, and compare them with ONNX Runtime
	ANYBF16_TEST_PUBLISHED=1 python -m pytest tests/python/session/test_published.py

# A virtual environment that also sees the packages in .conda.
.conda-peers/.ready: pyproject.toml | .conda/.dev
	python -m venv --system-site-packages .conda-peers
	$(PEERS_PYTHON) -m pip install --quiet 'pip>=25.1'
	$(PEERS_PYTHON) -m pip install --quiet --group export --group builders
	touch $@

# llama.cpp is compiled for this CPU.
.conda-peers/.rivals: .conda-peers/.ready
	CMAKE_ARGS="-DGGML_NATIVE=ON -DLLAVA_BUILD=OFF" $(PEERS_PYTHON) -m pip install --quiet \
	  --no-binary llama-cpp-python --no-cache-dir --group benchmark --group serve
	touch $@
