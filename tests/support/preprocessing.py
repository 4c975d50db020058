"""Talks to the preprocessing probe, and runs the frameworks that it is compared with."""

import contextlib
import json
import re
import subprocess
import tempfile

import numpy as np

from support.paths import BUILD

TORCHVISION = {"framework": "torchvision"}
TRANSFORMERS = {"framework": "transformers"}


class Refused(Exception):
    def __init__(self, code, message):
        super().__init__(message)
        self.code = code


class Probe:
    """Sizes are (height, width), and a spec has the fields of an InputSpec."""

    def __enter__(self):
        self.stderr = tempfile.TemporaryFile()
        self.process = subprocess.Popen(
            [BUILD / "tests/preprocessing/preprocessing_probe"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.stderr,
        )
        return self

    def __exit__(self, *_):
        self.process.communicate(timeout=60)
        with self.stderr:
            assert (self.process.returncode, self.printed()) == (0, "")

    def printed(self):
        """Standard error, less the one kind of line that libde265 has no switch for."""
        self.stderr.seek(0)
        return re.sub(r"SPS error: .*\n", "", self.stderr.read().decode(errors="replace"))

    def ask(self, command, data=b"", **fields):
        request = json.dumps({"command": command, "bytes": len(data), **fields})
        self.process.stdin.write(request.encode() + b"\n" + data)
        self.process.stdin.flush()
        line = self.process.stdout.readline()
        assert line, f"the probe ended with {self.process.wait()}\n{self.printed()}"
        reply = json.loads(line)
        if "error" in reply:
            raise Refused(reply["code"], reply["error"])
        return reply | {"data": self.process.stdout.read(reply["bytes"])}

    def decode(self, data, **options):
        """Also checks that the header foretold the size."""
        reply = self.ask("decode", data, **options)
        assert self.ask("header", data, **options)["size"] == reply["size"]
        return np.frombuffer(reply["data"], np.uint8).reshape(*reply["size"], 3)

    def recipe(self, spec, size, boxes=()):
        return self.ask("recipe", spec=spec, size=list(size), boxes=list(boxes))

    def prepare(self, spec, pixels, channels_last=True, **options):
        """The network's input as [3, H, W]. Also checks that its neighbours were left alone."""
        options |= {"spec": spec, "size": pixels.shape[:2], "channels_last": channels_last}
        reply = self.ask("prepare", pixels.tobytes(), **options)
        batch = np.frombuffer(reply["data"], np.float32)
        if channels_last:
            batch = batch.reshape(3, *reply["padded"], 3).transpose(0, 3, 1, 2)
        batch = batch.reshape(3, 3, *reply["padded"])
        assert np.isnan(batch[::2]).all()
        return batch[1]

    def peak_growth(self, work):
        """How many bytes the probe's resident memory rises by while `work` runs."""

        def kibibytes(name):
            with open(f"/proc/{self.process.pid}/status") as lines:
                return next(int(line.split()[1]) for line in lines if line.startswith(name))

        self.ask("targets")
        before = kibibytes("VmRSS")
        work()
        return (kibibytes("VmHWM") - before) * 1024


def noise(height, width, seed=0, channels=3):
    """The hardest picture for a resize: any slip in a position or a weight shows."""
    return np.random.default_rng(seed).integers(0, 256, (height, width, channels), np.uint8)


def v2_steps(steps):
    """The torchvision objects that a `transforms` setting stands for."""
    import torch
    from torchvision.transforms import v2

    def build(step):
        name, arguments = (step, {}) if isinstance(step, str) else next(iter(step.items()))
        if "dtype" in arguments:
            arguments = arguments | {"dtype": getattr(torch, arguments["dtype"])}
        return getattr(v2, name.title().replace("_", ""))(**arguments)

    return [build(step) for step in steps]


def rcnn_transform(spec):
    from torchvision.models.detection.transform import GeneralizedRCNNTransform

    return GeneralizedRCNNTransform(
        spec.get("min_size", 800),
        spec.get("max_size", 1333),
        spec.get("mean", [0.485, 0.456, 0.406]),
        spec.get("deviation", [0.229, 0.224, 0.225]),
        spec.get("size_divisible", 32),
        spec["fixed_size"][::-1] if "fixed_size" in spec else None,
    ).eval()


def detr_processor(spec):
    from transformers import DetrImageProcessor

    size = {"shortest_edge": spec.get("min_size", 800), "longest_edge": spec.get("max_size", 1333)}
    if "fixed_size" in spec:
        size = dict(zip(["height", "width"], spec["fixed_size"], strict=True))
    if "fit_size" in spec:
        size = dict(zip(["max_height", "max_width"], spec["fit_size"], strict=True))
    names = {"mean": "image_mean", "deviation": "image_std"}
    same = ["mean", "deviation", "do_resize", "rescale_factor"]
    options = {names.get(key, key): spec[key] for key in same if key in spec}
    if "pad_size" in spec:
        options["pad_size"] = dict(zip(["height", "width"], spec["pad_size"], strict=True))
    filters = {"nearest-exact": 0, "lanczos": 1, "bilinear": 2, "bicubic": 3}
    resample = filters[spec.get("interpolation", "bilinear")]
    return DetrImageProcessor(size=size, resample=resample, **options)


@contextlib.contextmanager
def one_torch_thread():
    """On several, torch's float bilinear resize is another kernel, up to 0.0003 from this one."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@one_torch_thread()
def framework_input(spec, pixels, **processor_options):
    """What the spec's framework gives its network for RGB `pixels`, as [3, H, W]."""
    import torch
    from torchvision.transforms.v2.functional import to_dtype

    image = torch.tensor(pixels).permute(2, 0, 1)
    for step in v2_steps(spec.get("transforms", [])):
        image = step(image)
    if spec["framework"] == "torchvision":
        return rcnn_transform(spec)([to_dtype(image, scale=True)])[0].tensors[0].numpy()
    result = detr_processor(spec)(
        image.expand(3, -1, -1), input_data_format="channels_first", **processor_options
    )
    return np.asarray(result["pixel_values"][0])
