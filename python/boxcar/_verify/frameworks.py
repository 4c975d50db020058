"""Python's side: each framework's own way from a picture to boxes, and what it passes through."""

import contextlib
import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray

from boxcar._save import find_model, pretrained_kind
from boxcar._save.backbone import named_maps
from boxcar._save.steps import flatten
from boxcar._verify.parity import Found, Outcome, as_array, edges_of
from boxcar._verify.pictures import open_picture
from boxcar._verify.rf_detr import RfDetr, rf_detr_of
from boxcar._verify.steps import Transformed, steps_from
from boxcar._verify.yolo import Ultralytics, YoloV5, yolo_of


def _meets(box: Any, size: tuple[int, int]) -> bool:
    """A box may lie wholly in padding, where neither framework can paste."""
    x1, y1, x2, y2 = box.tolist()
    return bool(x2 > 0 and y2 > 0 and x1 < size[1] and y1 < size[0])


class Framework:
    """A subclass has `_detect`, which notes the stages and gives a dict like torchvision's.

    Beside any `masks`, that has the `squares` that they were pasted from.
    """

    threshold: float
    _clips = True

    def __init__(self, model: Any, steps: list[Any] | None, settings: dict[str, Any]) -> None:
        """Without `steps`, those of the settings run."""
        self._model = model
        self._steps = steps_from(settings.get("transforms")) if steps is None else steps
        # A network that was trained on OpenCV's frames leaves the order to its caller.
        self._bgr = steps is None and settings.get("channel_order") == "bgr"
        self._stages: dict[str, NDArray[Any]] = {}

    def _detect(self, image: Any, watching: contextlib.ExitStack) -> dict[str, Any]:
        raise NotImplementedError

    def _paste(self, square: Any, box: Any, size: tuple[int, int]) -> Any:
        """One mask, from a square of [1, 1, M, M] and a box of [1, 4]."""
        raise NotImplementedError

    def _placed(self, tensor: Any) -> Any:
        return tensor.to(next(self._model.parameters()))

    def _note_maps(self, images: Any, maps: list[Any]) -> None:
        self._stages["input"] = as_array(images[0])
        self._stages |= {f"features.{i}": as_array(level[0]) for i, level in enumerate(maps)}

    def _watch_rcnn(self, watching: contextlib.ExitStack, rpn: Any, boxes_of: Any) -> None:
        def note_maps(_: Any, inputs: Any, maps: Any) -> None:
            self._note_maps(inputs[0], list(named_maps(maps).values()))

        def note_proposals(_: Any, inputs: Any, result: Any) -> None:
            self._stages["proposals"] = as_array(boxes_of(result[0][0]))

        watching.enter_context(self._model.backbone.register_forward_hook(note_maps))
        watching.enter_context(rpn.register_forward_hook(note_proposals))

    @contextlib.contextmanager
    def _evaluating(self) -> Iterator[None]:
        modes = {module: module.training for module in self._model.modules()}
        self._model.eval()
        try:
            with torch.no_grad():
                yield
        finally:
            for module, training in modes.items():
                module.training = training

    def run(self, file: Path, turn: bool) -> Outcome:
        self._stages = {}
        picture = open_picture(file, turn)
        transformed = Transformed(picture, self._steps)
        with self._evaluating(), contextlib.ExitStack() as watching:
            image = transformed.image.flip(0) if self._bgr else transformed.image
            found = self._detect(image, watching)
        boxes, scores, labels = (as_array(found[key]) for key in ("boxes", "scores", "labels"))
        details: dict[str, Any] = {}
        if "keypoints" in found:
            points = as_array(found["keypoints"])[..., :2]
            details["keypoints"] = transformed.points_to_original(points)
        if "masks" in found:
            masks = found["masks"]
            if transformed.moves:  # They are pasted again, where their boxes lie in the original.
                places = found["squares"].new_tensor(transformed.to_original(boxes, clip=False))
                pairs = zip(found["squares"][:, None], places[:, None], strict=True)
                size = picture.height, picture.width
                masks = (
                    self._paste(square, box, size) if _meets(box[0], size) else torch.zeros(size)
                    for square, box in pairs
                )
            bitmaps = (as_array(mask).reshape(mask.shape[-2:]) > 0.5 for mask in masks)
            details["masks"] = list(map(edges_of, bitmaps))
        rows = np.column_stack([transformed.to_original(boxes, self._clips), scores, labels])
        return Outcome(Found(rows, details), self._stages)


class _Torchvision(Framework):
    def __init__(self, model: Any, steps: list[Any] | None, settings: dict[str, Any]) -> None:
        super().__init__(model, steps, settings)
        self.threshold = model.roi_heads.score_thresh

    def _detect(self, image: Any, watching: contextlib.ExitStack) -> dict[str, Any]:
        self._watch_rcnn(watching, self._model.rpn, lambda boxes: boxes)

        def keep_squares(_: Any, inputs: Any, result: Any) -> None:
            if "masks" in (found := result[0][0]):
                found["squares"] = found["masks"]

        watching.enter_context(self._model.roi_heads.register_forward_hook(keep_squares))
        (found,) = self._model([self._placed(image if image.is_floating_point() else image / 255)])
        return dict(found)

    def _paste(self, square: Any, box: Any, size: tuple[int, int]) -> Any:
        from torchvision.models.detection.roi_heads import paste_masks_in_image

        return paste_masks_in_image(square, box, size)


class _Detectron2(Framework):
    def __init__(self, model: Any, steps: list[Any] | None, settings: dict[str, Any]) -> None:
        from detectron2.data.transforms import Resize, ResizeShortestEdge

        from boxcar._save.detectron2_rcnn import check_predictor

        check_predictor(model)
        self._resize: Any = getattr(model, "aug", None)
        if steps and isinstance(steps[-1], ResizeShortestEdge):
            self._resize = steps.pop()
        elif not self._resize and settings.get("fixed_size"):
            self._resize = Resize(settings["fixed_size"][::-1])
        elif not self._resize:
            side = settings.get("min_size", 0) if settings["do_resize"] else 0
            self._resize = ResizeShortestEdge(side, settings.get("max_size", 0), "choice")
        super().__init__(getattr(model, "model", model), steps, settings)
        self._bgr = (model.input_format or settings["channel_order"]).lower() == "bgr"
        self.threshold = self._model.roi_heads.box_predictor.test_score_thresh

    def _detect(self, image: Any, watching: contextlib.ExitStack) -> dict[str, Any]:
        rpn = self._model.proposal_generator
        self._watch_rcnn(watching, rpn, lambda regions: regions.proposal_boxes.tensor)

        def keep_squares(_: Any, inputs: Any, result: Any) -> None:
            if (found := result[0][0]).has("pred_masks"):
                found.set("squares", found.pred_masks)

        watching.enter_context(self._model.roi_heads.register_forward_hook(keep_squares))
        pixels = image.permute(1, 2, 0).numpy()
        resized = self._resize.get_transform(pixels).apply_image(pixels)
        planes = torch.as_tensor(resized.astype("float32").transpose(2, 0, 1))
        height, width = pixels.shape[:2]
        found = self._model([{"image": planes, "height": height, "width": width}])[0]["instances"]
        fields = {name.removeprefix("pred_"): value for name, value in found.get_fields().items()}
        return fields | {"boxes": found.pred_boxes.tensor, "labels": found.pred_classes}

    def _paste(self, square: Any, box: Any, size: tuple[int, int]) -> Any:
        from detectron2.layers import paste_masks_in_image

        return paste_masks_in_image(square[0], box, size)


class _Transformers(Framework):
    _clips = False
    # The kinds that have another's image processor.
    _PROCESSORS: ClassVar = {"TableTransformer": "Detr", "RTDetrV2": "RTDetr", "DFine": "RTDetr"}

    def __init__(self, model: Any, steps: list[Any] | None, settings: dict[str, Any]) -> None:
        import transformers

        self._kind = pretrained_kind(model) or "Detr"
        stock = f"{self._PROCESSORS.get(self._kind, self._kind)}ImageProcessor"
        self._stock = getattr(transformers, stock)(**self._processor_arguments(settings))
        self._processor = self._stock if steps is None else None
        if steps and isinstance(steps[-1], transformers.BaseImageProcessor):
            self._processor = steps.pop()
        super().__init__(model, steps, settings)
        self.threshold = settings["box_score_thresh"]
        # Like the threshold, that count is the caller's to choose.
        takes = inspect.signature(self._stock.post_process_object_detection).parameters
        most = settings.get("box_detections_per_img")
        self._limit = {"top_k": most} if most and "top_k" in takes else {}

    @staticmethod
    def _processor_arguments(settings: dict[str, Any]) -> dict[str, Any]:
        def pair(key: str, *names: str) -> dict[str, int] | None:
            return dict(zip(names, settings[key], strict=True)) if settings.get(key) else None

        edges = {
            "shortest_edge": settings.get("min_size", 800),
            "longest_edge": settings.get("max_size", 1333),
        }
        filters = {"lanczos": 1, "bilinear": 2, "bicubic": 3}  # Pillow's numbers.
        mode = settings.get("interpolation", "bilinear").removeprefix("pillow-")
        mode = "bilinear" if mode in ("opencv-linear", "float-bilinear") else mode
        return {
            "do_resize": settings.get("do_resize", settings.get("resize") != "none"),
            "size": pair("fixed_size", "width", "height")
            or pair("fit_size", "max_width", "max_height")
            or edges,
            "pad_size": pair("pad_size", "width", "height"),
            "do_pad": True,
            "do_normalize": True,
            "resample": filters.get(mode, 0),
            **{key: settings[key] for key in ("rescale_factor", "image_mean", "image_std")},
        }

    def _watch_maps(self, pixels: Any, watching: contextlib.ExitStack) -> None:
        """The maps that `boxcar stages` writes for this kind."""

        def watch(path: str, maps_of: Any) -> None:
            def note(_: Any, inputs: Any, result: Any) -> None:
                self._note_maps(pixels, maps_of(inputs, result))

            watching.enter_context(self._model.get_submodule(path).register_forward_hook(note))

        if self._kind == "DeformableDetr":
            watch("model.backbone", lambda _, pairs: [level for level, _mask in pairs])
        elif self._kind in ("RTDetr", "RTDetrV2", "DFine"):
            watch("model.encoder", lambda _, result: result[0])
        elif self._kind == "Yolos":
            watch("vit.embeddings.patch_embeddings.projection", lambda _, patches: [patches])
        elif self._kind == "RfDetr":
            watch("model.backbone", lambda _, result: [result[0]])
        else:
            watch("model.input_projection", lambda inputs, _: inputs)

    def _detect(self, image: Any, watching: contextlib.ExitStack) -> dict[str, Any]:
        inputs = {"pixel_values": image[None]}
        if self._processor:
            inputs = dict(self._processor(images=image, return_tensors="pt"))
        pixels = self._placed(inputs.pop("pixel_values"))
        self._watch_maps(pixels, watching)
        if self._kind == "Yolos":  # It takes no mask.
            inputs = {}
        masks = {name: tensor.to(pixels.device) for name, tensor in inputs.items()}
        (found,) = self._stock.post_process_object_detection(
            self._model(pixel_values=pixels, **masks),
            threshold=self.threshold,
            target_sizes=[image.shape[1:]],
            **self._limit,
        )
        return dict(found)


def framework_of(
    model: Any, transforms: Any, settings: dict[str, Any]
) -> Framework | Ultralytics | YoloV5 | RfDetr:
    if yolo := yolo_of(model, transforms, settings):
        return yolo
    if rf_detr := rf_detr_of(model, transforms, settings):
        return rf_detr
    model, name = find_model(model)
    kinds = {"torchvision": _Torchvision, "detectron2": _Detectron2, "transformers": _Transformers}
    return kinds[name](model, None if transforms is None else list(flatten(transforms)), settings)
