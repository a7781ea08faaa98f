TORCH_ENV := $(CURDIR)/.conda-torch

.PHONY: dist test-torch

# conda-forge marks every executable as x86-64-v2, which auditwheel would refuse.
dist: .conda/.dev ## Build the source package and a self-contained wheel in dist/
	rm -rf dist build/unrepaired
	python -m build --quiet --no-isolation --sdist --wheel --outdir build/unrepaired
	auditwheel repair --disable-isa-ext-check --wheel-dir dist build/unrepaired/*.whl
	cp build/unrepaired/*.tar.gz dist/

test-torch: dist $(TORCH_ENV)/.ready ## Test the wheel beside PyTorch
	$(TORCH_ENV)/bin/python -m pip install --quiet --root-user-action=ignore --force-reinstall --no-deps dist/*.whl
	$(TORCH_ENV)/bin/python -m pytest tests/python/pytorch

# PyPI's PyTorch brings 4 GB of CUDA, and conda-forge's does not solve beside libonnx.
$(TORCH_ENV)/.ready: make/packages.mk pyproject.toml
	$(CONDA) $(if $(wildcard $(TORCH_ENV)/conda-meta),install,create) -y --quiet -p $(TORCH_ENV) \
	  --override-channels -c conda-forge 'python 3.12.*' 'pytorch-cpu >=2.11' 'torchvision=*=cpu*' ml_dtypes pip pytest
	$(TORCH_ENV)/bin/python -m pip install --quiet --root-user-action=ignore --group export --group test
	touch $@
