"""Runs a live model and Boxcar on the same images. No framework is imported until it is called."""

import os
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from boxcar._client.images import ImageLike
from boxcar._verify import parity
from boxcar._verify.program import Program


@dataclass(frozen=True)
class Report:
    """True if the two sides found the same boxes. Its text says what was found."""

    agreement: float
    """The share of both sides' detections that have a partner."""
    detections: int
    """How many of the model's own were compared."""
    stage: Literal["input", "features", "proposals", "boxes"] | None = None
    """The first that differs, if the boxes do."""
    detail: str = ""

    @property
    def passed(self) -> bool:
        return self.stage is None and self.detections >= parity.LEAST_DETECTIONS

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        share = f"{self.agreement:.1%} have a partner, with {self.detections} from the model"
        if self.stage:
            return f"Other boxes: {share}. The first stage to differ: {self.stage}. {self.detail}"
        if not self.passed:
            return (
                f"Not shown: the model found {self.detections} boxes, and it takes "
                f"{parity.LEAST_DETECTIONS}; give more or busier images."
            )
        return f"The same boxes: {share}."


def verify(
    model: Any,
    folder: str | os.PathLike[str],
    images: ImageLike | Iterable[ImageLike],
    transforms: Any = None,
    *,
    executable: str | os.PathLike[str] | None = None,
) -> Report:
    """Checks that Boxcar, with the model in `folder`, finds the boxes that `model` does.

    Args:
        model: A live model of a kind that `save` takes.
        folder: What Boxcar loads: a model folder, or any other MODEL.
        images: Images as `Client.detect` takes them, or a folder of them.
        transforms: What you run before the model, as for `save`. The default is what the folder
            says, which then goes unchecked.
        executable: The boxcar program. The default is $BOXCAR_EXECUTABLE, or the one on the PATH.

    Raises:
        FileNotFoundError: There is no boxcar program.
        RuntimeError: Boxcar refused the model or an image. It has Boxcar's message.
        TypeError: The model is of another kind.
    """
    from boxcar._verify.frameworks import framework_of
    from boxcar._verify.pictures import as_files, open_picture

    program = Program(executable, folder)
    settings = program.settings()
    framework = framework_of(model, transforms, settings)
    turn = settings.get("exif_orientation") != "ignore"
    with tempfile.TemporaryDirectory() as scratch:
        files = as_files(images, Path(scratch))
        ours = program.detect(files, framework.threshold)
        theirs = [framework.run(open_picture(file, turn)).detections for file in files]
        tallies = [
            parity.tally(a, b, framework.threshold) for a, b in zip(ours, theirs, strict=True)
        ]
        total = sum(tally.total for tally in tallies)
        agreement = sum(tally.matched for tally in tallies) / total if total else 1.0
        detections = sum(tally.references for tally in tallies)
        if agreement >= parity.LEAST_SHARE:
            return Report(agreement, detections)

        worst = max(range(len(files)), key=lambda i: tallies[i].total - tallies[i].matched)
        is_copy = files[worst].is_relative_to(scratch)
        where = f"On image {worst + 1}" if is_copy else f"On {files[worst]}"
        if settings["architecture"].startswith("onnx:"):
            detail = f"{where}; an ONNX graph's earlier stages cannot be told apart."
            return Report(agreement, detections, "boxes", detail)
        stage, detail = parity.first_difference(
            program.stages(files[worst], Path(scratch, "stages")),
            framework.run(open_picture(files[worst], turn)).stages,
        )
        return Report(agreement, detections, stage, f"{where}, {detail}.")
