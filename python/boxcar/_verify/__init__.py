"""Runs a live model and Boxcar on the same images. No framework is imported until it is called."""

import os
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from boxcar._client.images import ImageLike
from boxcar._verify import parity
from boxcar._verify.program import Program


@dataclass(frozen=True)
class Report:
    """True if the two sides found the same detections. Its text says what was found."""

    agreement: float
    """The share of both sides' detections that have a partner."""
    detections: int
    """How many of the model's own were compared."""
    stage: parity.Stage | None = None
    """The first that differs, if the detections do."""
    detail: str = ""
    compared: tuple[parity.Stage, ...] = ()
    """Which of `masks`, `keypoints` and `rotated_boxes` partners had to agree in."""

    @property
    def passed(self) -> bool:
        return self.stage is None and self.detections >= parity.LEAST_DETECTIONS

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        share = f"{self.agreement:.1%} have a partner, with {self.detections} from the model"
        if self.stage:
            what = _in_words(self.stage) if self.stage in parity.DETAILS else "boxes"
            return f"Other {what}: {share}. The first stage to differ: {self.stage}. {self.detail}"
        if not self.passed:
            return (
                f"Not shown: the model found {self.detections} boxes, and it takes "
                f"{parity.LEAST_DETECTIONS}; give more or busier images."
            )
        *most, last = ["boxes", *map(_in_words, self.compared)]
        return f"The same {', '.join(most)}{' and ' if most else ''}{last}: {share}."


def _in_words(stage: str) -> str:
    return stage.replace("_", " ")


def _agreement(tallies: list[parity.Tally]) -> float:
    total = sum(tally.total for tally in tallies)
    return sum(tally.matched for tally in tallies) / total if total else 1.0


def verify(
    model: Any,
    folder: str | os.PathLike[str],
    images: ImageLike | Iterable[ImageLike],
    transforms: Any = None,
    *,
    executable: str | os.PathLike[str] | None = None,
) -> Report:
    """Checks that Boxcar, with the model in `folder`, finds the boxes that `model` does.

    Masks, keypoints and rotated boxes are compared too, if either side has them.

    Args:
        model: A live model of a kind that `save` takes, any of transformers' detectors that
            Boxcar builds, a detector of the rfdetr package, Ultralytics' `YOLO` or `RTDETR`, or
            what the older `yolov5.load` gives.
        folder: What Boxcar loads: a model folder, a `.pt`, or any other MODEL.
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
    from boxcar._verify.pictures import as_files

    program = Program(executable, folder)
    settings = program.settings()
    framework = framework_of(model, transforms, settings)
    turn = settings.get("exif_orientation") != "ignore"
    with tempfile.TemporaryDirectory() as scratch:
        files = as_files(images, Path(scratch))
        ours = program.detect(files, framework.threshold)
        if getattr(model, "task", None) == "classify":  # Ultralytics gives those no box.
            for found in ours:
                found.rows[:, :4] = 0
        theirs = [framework.run(file, turn).found for file in files]
        given = [{name for found in side for name in found.details} for side in (ours, theirs)]
        compared = tuple(name for name in parity.DETAILS if name in given[0] | given[1])

        def tallies_with(details: tuple[parity.Stage, ...]) -> list[parity.Tally]:
            pairs = zip(ours, theirs, strict=True)
            return [parity.tally(a, b, framework.threshold, details) for a, b in pairs]

        tallies = tallies_with(compared)
        agreement = _agreement(tallies)
        detections = sum(tally.references for tally in tallies)
        if agreement >= parity.LEAST_SHARE:
            return Report(agreement, detections, compared=compared)

        # The boxes alone, and then with one more detail at a time, until they fall short.
        count = 0
        while _agreement(tallies := tallies_with(compared[:count])) >= parity.LEAST_SHARE:
            count += 1
        worst = max(range(len(files)), key=lambda i: tallies[i].total - tallies[i].matched)
        is_copy = files[worst].is_relative_to(scratch)
        where = f"On image {worst + 1}" if is_copy else f"On {files[worst]}"
        stage: parity.Stage = compared[count - 1] if count else "boxes"
        if count and stage not in given[0] & given[1]:
            side = "the model" if stage in given[0] else "Boxcar"
            detail = f"The boxes agree, but {side} gives no {_in_words(stage)}; check the weights."
        elif count:
            detail = f"{where}, the boxes agree; check that head's weights and settings."
        elif settings["architecture"].startswith("onnx:"):
            detail = f"{where}; an ONNX graph's earlier stages cannot be told apart."
        else:
            stage, detail = parity.first_difference(
                program.stages(files[worst], Path(scratch, "stages")),
                framework.run(files[worst], turn).stages,
            )
            detail = f"{where}, {detail}."
        return Report(agreement, detections, stage, detail, compared)
