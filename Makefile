# The front door. docs/development.md says what each target runs.

MODEL ?= hf:facebook/detr-resnet-50
CUDA_ARCHITECTURES ?= all
VENV := build/venv/bin
SOAK := PYTHONPATH=tests $(VENV)/python -m soak

.PHONY: run build test test-all test-detectron2 gpu-check bench soak soak-tsan fuzz format test-tools
.NOTPARALLEL:

run: build
	exec build/boxcar serve $(MODEL) $(FLAGS)

build:
	@scripts/install-packages
	cmake --preset release -DBOXCAR_CUDA_ARCHITECTURES="$(CUDA_ARCHITECTURES)"
	cmake --build --preset release --target boxcar

test: CUDA_ARCHITECTURES = 75
test: test-tools
	scripts/lint
	ctest --preset release
	$(VENV)/pytest
	$(SOAK) --minutes 1 --report-speed
	scripts/sanitize asan engine scheduler
	scripts/sanitize tsan scheduler
	$(VENV)/python scripts/tidy.py --changed

test-all: test-tools
	@scripts/python-env bench/requirements.txt
	scripts/lint
	ctest --preset release
	$(VENV)/pytest --long
	$(SOAK) --minutes 1 --report-speed
	scripts/sanitize asan engine scheduler preprocessing server
	scripts/sanitize tsan scheduler server
	$(VENV)/python scripts/tidy.py

test-detectron2: test-tools
	@scripts/detectron2-env
	$(VENV)/pytest tests/engine/models/compare_detectron2.py $(FLAGS)

gpu-check:
	scripts/gpu-check $(FLAGS)

bench:
	@scripts/install-packages test
	@scripts/python-env tests/requirements.txt bench/requirements.txt
	cmake --preset release -DBOXCAR_TESTS=ON
	cmake --build --preset release --target boxcar kernels
	PYTHONPATH=tests $(VENV)/python -m bench $(FLAGS)

soak:
	@scripts/install-packages test
	@scripts/python-env tests/requirements.txt
	cmake --preset release
	cmake --build --preset release --target boxcar
	$(SOAK) $(FLAGS)

soak-tsan:
	@scripts/install-packages test
	@scripts/python-env tests/requirements.txt
	cmake --preset tsan
	cmake --build --preset tsan --target boxcar
	$(SOAK) --tsan --boxcar build/tsan/boxcar --minutes 5 $(FLAGS)

fuzz:
	@scripts/install-packages fuzz
	@scripts/python-env tests/requirements.txt
	scripts/fuzz $(or $(FLAGS),600)

format:
	@scripts/install-packages test
	@scripts/python-env tests/requirements.txt
	scripts/lint --fix

test-tools:
	@scripts/install-packages test
	@scripts/python-env tests/requirements.txt
	cmake --preset release -DBOXCAR_TESTS=ON -DBOXCAR_WERROR=ON \
	  -DBOXCAR_CUDA_ARCHITECTURES="$(CUDA_ARCHITECTURES)"
	cmake --build --preset release
