import io
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from grpc import StatusCode
from PIL import Image
from support.server import pb, serve


def test_memory_levels_off_over_many_image_sizes(served_models, long_run):
    # Strips of every length make 128 padded shapes, twice as many as a model keeps plans for.
    flags = ["--set=min_size=32", "--set=max_size=2048", "--set=rpn_post_nms_top_n_test=2"]
    sizes = [(short, long) for short in range(4, 24) for long in range(24, 64 * short)]
    sizes = random.Random(0).sample(
        sizes + [size[::-1] for size in sizes], 5000 if long_run else 900
    )

    with serve(served_models / "quick", *flags, "--max-batch-size", 1) as server:

        def resident_after(some):
            frames = (
                pb.DetectRequest(
                    pixels=pb.Pixels(
                        width=w, height=h, format=pb.PIXEL_FORMAT_GRAY, data=bytes(w * h)
                    )
                )
                for w, h in some
            )
            assert [(r.width, r.height) for r in server.stub.DetectStream(frames)] == some
            return server.metric("boxcar_process_resident_memory_bytes")

        settled = resident_after(sizes[:300])
        assert resident_after(sizes[300:]) - settled < 24 << 20


def test_small_files_of_many_pixels_stay_within_the_budget(served_models, cells):
    def blank(width, height):
        out = io.BytesIO()
        Image.new("1", (width, height)).save(out, "PNG")
        return out.getvalue()

    budget = 256 << 20
    with serve(served_models / "quick", "--max-memory", budget) as server:
        before = server.peak_memory()
        calls = server.start_detects(blank(8000, 6250), 64)
        refused = [call for call in calls if call.code() != StatusCode.OK]
        assert 0 < len(refused) < 64
        assert {call.code() for call in refused} == {StatusCode.RESOURCE_EXHAUSTED}
        assert all("retry later" in call.details() for call in refused)
        assert "grpc-retry-pushback-ms" not in dict(refused[0].trailing_metadata())
        assert server.peak_memory() - before < budget

        (hopeless,) = server.start_detects(blank(11_000, 11_000), 1)
        assert hopeless.code() == StatusCode.RESOURCE_EXHAUSTED
        assert "whole budget" in hopeless.details()
        assert dict(hopeless.trailing_metadata())["grpc-retry-pushback-ms"] == "-1"
        assert server.detect(cells).detections


@pytest.mark.parametrize("live", [False, True])
def test_many_streams_of_large_frames_stay_within_the_budget(served_models, live):
    pixels = pb.Pixels(
        width=3840, height=2160, format=pb.PIXEL_FORMAT_RGB, data=bytes(3840 * 2160 * 3)
    )
    frame = pb.DetectRequest(pixels=pixels, latest_only=live).SerializeToString()
    budget = 600 << 20
    with serve(served_models / "quick", "--max-memory", budget) as server:

        def camera(_):
            with server.new_channel() as channel:
                stream = channel.stream_stream(
                    "/boxcar.v1.Detector/DetectStream",
                    response_deserializer=pb.DetectResponse.FromString,
                )
                return list(stream(iter([frame] * 3), timeout=600))

        before = server.metric("boxcar_process_resident_memory_bytes")
        with ThreadPoolExecutor(24) as pool:
            streams = list(pool.map(camera, range(24)))
        assert [len(replies) for replies in streams] == [3] * 24
        assert any(reply.width == 3840 for replies in streams for reply in replies)
        assert server.peak_memory() - before < budget
