# The front door. docs/development.md says what each target runs.

MODEL ?= hf:facebook/detr-resnet-50
CUDA_ARCHITECTURES ?= all
TARGET ?= cpu
VENV := build/venv/bin
SOAK := PYTHONPATH=tests $(VENV)/python -m soak

.PHONY: run build image package test test-all test-arm64 test-detectron2 image-test package-test
.PHONY: gpu-kit gpu-check bench soak soak-tsan fuzz format test-tools
.NOTPARALLEL:

run: build
	exec build/boxcar serve $(MODEL) $(FLAGS)

build:
	@scripts/install-packages
	cmake --preset release -DBOXCAR_CUDA_ARCHITECTURES="$(CUDA_ARCHITECTURES)"
	cmake --build --preset release --target boxcar

image:
	scripts/image $(TARGET) $(FLAGS)

package: build
	@scripts/install-packages package
	@scripts/python-env
	scripts/package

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

test-arm64:
	@scripts/install-packages arm64
	@scripts/arm64-root
	cmake --preset arm64
	cmake --build --preset arm64 --target boxcar engine_tests scheduler_tests preprocessing_tests
	ctest --preset arm64 --parallel "$$(nproc)" $(FLAGS)

image-test: image
	@scripts/install-packages python
	@scripts/python-env tests/requirements.txt
	TARGET=$(TARGET) $(VENV)/pytest tests/deploy/check_image.py

package-test: package
	@scripts/install-packages roots
	@scripts/python-env tests/requirements.txt
	$(VENV)/pytest tests/deploy/check_packages.py $(FLAGS)

test-detectron2: test-tools
	@scripts/detectron2-env
	$(VENV)/pytest tests/engine/models/compare_detectron2.py $(FLAGS)

gpu-kit:
	@scripts/install-packages test
	@scripts/python-env tests/requirements.txt
	cmake --preset release -DBOXCAR_TESTS=ON -DBOXCAR_CUDA_ARCHITECTURES="$(CUDA_ARCHITECTURES)"
	cmake --build --preset release --target gpu_kit
	PYTHONPATH=tests $(VENV)/python tests/cuda/check/kit.py build/gpu-kit

# A kit that was copied here, with no build beside it, is used as it is.
gpu-check: $(if $(wildcard build/CMakeCache.txt),gpu-kit,$(if $(wildcard build/gpu-kit),,gpu-kit))
	scripts/gpu-check --report build/gpu-check.txt $(FLAGS)

bench:
	@scripts/install-packages test
	@scripts/python-env tests/requirements.txt bench/requirements.txt
	cmake --preset release -DBOXCAR_TESTS=ON -DBOXCAR_CUDA_ARCHITECTURES="$(CUDA_ARCHITECTURES)"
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
	@scripts/deploy-tools
	cmake --preset release -DBOXCAR_TESTS=ON -DBOXCAR_WERROR=ON \
	  -DBOXCAR_CUDA_ARCHITECTURES="$(CUDA_ARCHITECTURES)"
	cmake --build --preset release
