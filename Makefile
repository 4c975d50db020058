# The front door. docs/development.md says what each target runs.

MODEL ?= hf:facebook/detr-resnet-50
CUDA_ARCHITECTURES ?= all
TARGET ?= cpu
VENV := build/venv/bin
SOAK := PYTHONPATH=tests $(VENV)/python -m soak
CTEST := ctest --preset release --parallel "$$(nproc)"
# A file's tests share servers and models, so they stay on one worker. More would wait for the longest.
PYTEST := $(VENV)/pytest --numprocesses logical --maxprocesses 4 --dist loadfile

.PHONY: run build image package wheel check test test-all test-arm64 test-detectron2 image-test package-test
.PHONY: lint ctest-quick ctest pytest-quick pytest pytest-long soak-minute tidy-changed tidy
.PHONY: asan tsan-scheduler tsan gpu-kit gpu-check bench soak soak-tsan fuzz format lock test-tools
.PHONY: wheel-test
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
	scripts/package

wheel: build
	@scripts/install-packages wheel
	@scripts/python-env deploy/wheel/requirements.txt
	$(VENV)/python deploy/wheel/make_wheels.py $(WHEEL_FLAGS)

# Each step is a target, so that it can be run alone, and `make -k` goes on after a failure.
check: lint ctest-quick pytest-quick
test: lint ctest pytest soak-minute tsan-scheduler tidy-changed
test-all: lint ctest pytest-long soak-minute tidy asan tsan

lint: test-tools
	scripts/lint

ctest-quick: test-tools
	$(CTEST) --exclude-regex '^cuda_test$$'

ctest: test-tools
	$(CTEST)

pytest-quick: test-tools
	$(PYTEST) -m quick

pytest: test-tools
	$(PYTEST)

pytest-long: test-tools
	@scripts/python-env bench/requirements.txt
	$(PYTEST) --long

soak-minute: test-tools
	$(SOAK) --minutes 1 --report-speed

tidy-changed: test-tools
	$(VENV)/python scripts/tidy.py --changed

tidy: test-tools
	$(VENV)/python scripts/tidy.py

asan: test-tools
	scripts/sanitize asan engine scheduler preprocessing server

tsan-scheduler: test-tools
	scripts/sanitize tsan scheduler

tsan: test-tools
	scripts/sanitize tsan scheduler server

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

wheel-test: wheel
	@scripts/install-packages wheel-test
	@scripts/python-env tests/requirements.txt
	$(VENV)/pytest tests/deploy/check_wheel.py $(FLAGS)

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

lock:
	@scripts/install-packages python
	@scripts/python-env
	scripts/lock $(FLAGS)

# The downloads go on beside the build.
test-tools: CUDA_ARCHITECTURES = $(if $(filter test-all,$(MAKECMDGOALS)),all,75)
test-tools:
	@scripts/install-packages test
	cmake --preset release -DBOXCAR_TESTS=ON -DBOXCAR_WERROR=ON \
	  -DBOXCAR_CUDA_ARCHITECTURES="$(CUDA_ARCHITECTURES)"
	{ scripts/python-env tests/requirements.txt && scripts/deploy-tools; } & \
	  cmake --build --preset release; built=$$?; wait $$! && exit $$built
