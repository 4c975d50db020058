"""What --device cuda says when it cannot run, and what `inspect` says when it can."""

import subprocess

import pytest
from PIL import Image
from support.command import boxcar
from support.gpu import ON_GPU, emulated
from support.paths import BOXCAR, BUILD


@pytest.fixture(scope="module")
def model(seeded_checkpoint):
    return seeded_checkpoint


def refusal(model, env, *flags):
    result = boxcar("inspect", model, *(flags or ON_GPU), env=env, status=1)
    assert result.stdout == ""
    return result.stderr


def test_the_program_needs_none_of_nvidias_libraries():
    needed = subprocess.run(["ldd", BOXCAR], capture_output=True, text=True, check=True).stdout
    assert "libgrpc" in needed
    assert not [name for name in ("libcuda", "libcudnn", "libcublas") if name in needed]


def test_the_real_backend_says_that_it_has_no_gpu(model):
    if not (BUILD / "libboxcar_cuda.so").exists():
        pytest.skip("there is no CUDA Toolkit")
    message = refusal(model, {"CUDA_VISIBLE_DEVICES": ""})
    assert "no NVIDIA driver" in message or "the driver finds no GPU" in message


def test_a_backend_that_is_missing_or_cannot_be_loaded(model, tmp_path):
    library = tmp_path / "libboxcar_cuda.so"
    assert "run `make build` where" in refusal(model, {"BOXCAR_CUDA_LIBRARY": library})
    library.write_text("not a library")
    assert "cannot be loaded" in refusal(model, {"BOXCAR_CUDA_LIBRARY": library})


@pytest.mark.parametrize(
    ("machine", "flags", "words"),
    [
        ({"gpus": -1}, ON_GPU, "there is no NVIDIA driver"),
        ({"gpus": 0}, ON_GPU, "the driver finds no GPU"),
        ({"gpus": 2}, ("--device", "cuda:2"), "the driver finds 2"),
        ({"gpus": 2}, ("--device", "cuda:0,2"), "the driver finds 2"),
        ({"gpus": 2}, ("--device", "cuda:1,1"), "names GPU 1 twice"),
        ({"gpus": 2}, ("--device", "cuda:0,"), "a list such as cuda:0,1"),
        ({"sm": 70}, ON_GPU, "needs sm_75 or later"),
        ({"sm": 75}, (*ON_GPU, "--precision", "bf16"), "use --precision f16"),
        ({"built_for": 75}, (*ON_GPU, "--precision", "bf16"), "this build is for sm_75"),
        ({"mib": 20}, ON_GPU, "the GPU ran out of memory"),
    ],
)
def test_a_gpu_that_will_not_do(model, machine, flags, words):
    assert words in refusal(model, emulated(**machine), *flags)


def test_several_gpus_need_a_worker_each_and_a_command_that_can_use_them(model, tmp_path):
    two = {"env": emulated(gpus=2), "status": 1}
    report = boxcar("inspect", model, "--device", "cuda:all", env=two["env"]).stdout
    assert "cuda:0,1 (emulated GPU, f32)" in report
    Image.new("RGB", (64, 64)).save(photo := tmp_path / "photo.png")
    ports = ("--grpc-port", 0, "--http-port", 0)
    idle = boxcar("serve", model, *ports, "--device", "cuda:all", "--workers", 1, **two)
    assert "would leave some of the 2 GPUs idle" in idle.stderr
    stages = boxcar(
        "stages", model, photo, "--output", tmp_path, "--device", "cuda:0,cuda:1", **two
    )
    assert "this command runs on one device" in stages.stderr


def test_a_build_for_an_older_gpu_keeps_to_that_ones_instructions(model):
    def splits_float32(built_for):
        machine = emulated(sm=90, built_for=built_for)
        return "tensor-cores" in boxcar("inspect", model, *ON_GPU, env=machine).stdout

    assert (splits_float32(75), splits_float32(90)) == (False, True)


def test_a_native_model_leaves_nothing_to_the_host(model):
    flags = ("--device", "cuda:1", "--precision", "f16")
    report = boxcar("inspect", model, *flags, env=emulated(gpus=2)).stdout
    assert "cuda:1 (emulated GPU, f16)" in report
    assert "On the host in each run: nothing" in report
    assert all(kernel in report for kernel in ("cudnn", "cublaslt", "cuda:depthwise"))
