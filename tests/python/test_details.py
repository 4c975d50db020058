"""Masks, keypoints and rotated boxes in the package's results."""

import concurrent.futures
import json

import boxcar
import grpc
import numpy as np
import pytest
import supervision
from boxcar._client.masks import decode, fill_polygons
from pycocotools import mask as coco_masks
from support import command
from support.oracles import upright
from support.server import as_dicts, pb, pb_grpc
from support.yolo import import_ultralytics


@pytest.fixture(scope="module")
def client(detail_server):
    with boxcar.Client(detail_server.address) as connected:
        yield connected


@pytest.fixture(scope="module")
def photo(vga_photos):
    return vga_photos[0]


def encode(mask):
    rle = coco_masks.encode(np.asfortranarray(mask, np.uint8))
    return {"size": rle["size"], "counts": rle["counts"].decode()}


def changed(found, photo):
    return (np.asarray(found.draw()) != np.asarray(upright(photo))).any(axis=2)


@pytest.mark.parametrize("share", [0, 1e-5, 0.01, 0.5, 0.9999, 1])
@pytest.mark.parametrize("shape", [(1, 1), (7, 3), (900, 1100)])
def test_it_decodes_what_pycocotools_encodes(shape, share):
    mask = np.random.default_rng(0).random(shape) < share
    assert np.array_equal(decode(encode(mask)), mask)


def test_polygons_are_filled_by_their_pixels_centres():
    triangle = np.array([[-4, -4], [8.2, -4], [-4, 8.2]])
    y, x = np.mgrid[:5, :3] + 0.5
    assert np.array_equal(fill_polygons([triangle, triangle + 50], 3, 5), x + y < 4.2)


def test_masks_are_decoded_when_they_are_read(connect, detail_server, photo):
    client = connect(detail_server.address)
    found = client.detect(photo, model="seg")
    assert found.rles == [d["mask"] for d in as_dicts(detail_server.detect(photo, model="seg"))]
    assert "masks" not in vars(found)
    assert found.masks.dtype == bool
    assert np.array_equal(found.masks, coco_masks.decode(found.rles).transpose(2, 0, 1))
    assert found.polygons is found.keypoints is found.rotated_boxes is None

    (outlined,) = client.stream([photo], model="seg", masks="polygons")
    assert outlined.rles is None
    assert outlined.polygons[0][0].shape[1] == 2
    assert np.array_equal(outlined.masks, found.masks)
    assert client.detect(photo, model="seg", masks="none").masks is None
    with pytest.raises(ValueError, match="'rle', 'polygons', 'none'"):
        client.detect(photo, model="seg", masks=True)


def test_nothing_found_keeps_the_shapes(client, photo):
    seg, pose, obb = (client.detect(photo, model=m, threshold=1) for m in ("seg", "pose", "obb"))
    assert seg.masks.shape == (0, 480, 640)
    assert pose.keypoints.shape == (0, 17, 3)
    assert obb.rotated_boxes.shape == (0, 5)
    assert len(pose.to_supervision_keypoints()) == 0
    for found in seg, pose, obb:
        assert len(found.to_supervision()) == 0
        assert not changed(found, photo).any()
    listed = {model.name: model.details for model in client.list_models()}
    assert listed == {"seg": seg.details, "pose": pose.details, "obb": obb.details}


def test_the_conversions_are_what_supervision_makes_of_ultralytics(client, detail_models, photo):
    def both(task):
        model = import_ultralytics().YOLO(detail_models[task])
        (result,) = model.predict(photo, retina_masks=True, verbose=False)
        return client.detect(photo, model=task, max_detections=3), result[:3]

    found, result = both("seg")
    expected = supervision.Detections.from_ultralytics(result).mask
    assert (found.to_supervision().mask != expected).sum() <= 0.01 * expected.sum()
    assert np.array_equal(found.to_torchvision()["masks"][:, 0], found.masks)
    with pytest.raises(ValueError, match="gives no keypoints"):
        found.to_supervision_keypoints()

    found, result = both("obb")
    expected = supervision.Detections.from_ultralytics(result)
    np.testing.assert_allclose(found.to_supervision()["xyxyxyxy"], expected["xyxyxyxy"], atol=0.5)

    found, result = both("pose")
    ours, expected = (
        found.to_supervision_keypoints(),
        supervision.KeyPoints.from_ultralytics(result),
    )
    np.testing.assert_allclose(ours.xy, expected.xy, atol=0.5)
    np.testing.assert_allclose(ours.keypoint_confidence, expected.keypoint_confidence, atol=0.002)
    assert np.array_equal(found.to_torchvision()["keypoints_scores"], ours.keypoint_confidence)


def test_a_result_draws_them(client, photo):
    seg, pose, obb = (client.detect(photo, model=m) for m in ("seg", "pose", "obb"))
    plain = client.detect(photo, model="seg", masks="none")
    tinted = (np.asarray(seg.draw()) != np.asarray(plain.draw())).any(axis=2)
    assert tinted.any()
    assert not (tinted & ~seg.masks.any(axis=0)).any()
    assert seg._repr_png_()

    def assert_marked(found, points):
        points = points[((points > 1) & (points < [638, 478])).all(axis=1)].round().astype(int)
        assert len(points)
        drawn = changed(found, photo)
        assert all(drawn[y - 1 : y + 2, x - 1 : x + 2].any() for x, y in points)

    shown = pose.keypoints[..., 2] >= pose.details.keypoint_threshold
    assert_marked(pose, pose.keypoints[shown][:, :2])
    assert_marked(obb, obb.to_supervision()["xyxyxyxy"].reshape(-1, 2))


def test_300_large_masks_get_through_our_clients(connect, photo):
    """Together they are several times what gRPC accepts by default."""
    y, x = np.ogrid[:3000, :4000]
    rle = encode((y + x // 3) % 400 < 200)
    row = pb.Detection(box=[0, 0, 4000, 3000], score=1, label="a", mask=rle)
    reply = pb.DetectResponse(detections=[row] * 300, masks="rle", width=4000, height=3000)
    assert reply.ByteSize() > 16 << 20

    class Detector(pb_grpc.DetectorServicer):
        def Detect(self, request, context):
            return reply

        def ListModels(self, request, context):
            return pb.ListModelsResponse(models=[{"name": "a"}])

    server = grpc.server(concurrent.futures.ThreadPoolExecutor(1))
    pb_grpc.add_DetectorServicer_to_server(Detector(), server)
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        assert connect(address).detect(photo).rles == [rle] * 300
        line = json.loads(command.boxcar("detect", "--server", address, photo).stdout)
        assert [found["mask"] for found in line["detections"]] == [rle] * 300
    finally:
        server.stop(None).wait()
