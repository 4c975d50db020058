import pytest
from support.command import boxcar
from support.server import failure, serve


def test_metrics_start_at_zero_and_add_up_to_the_replies(served_models, cells):
    with serve(served_models / "quick") as server:
        counted = [s for s in server.samples() if s.name.endswith(("_total", "_count"))]
        assert len(counted) > 10
        assert {sample.value for sample in counted} == {0}, "the warm-up is not a request"

        replies = [server.detect(cells) for _ in range(3)]
        failure(server.detect, b"not an image")
        assert server.http("POST", "/v1/models/quick/detect?colour=red", cells).status == 400

        def metric(name, **labels):
            return server.metric(f"boxcar_{name}", model="quick", **labels)

        assert metric("requests_total", status="ok") == 3
        assert metric("requests_total", status="invalid_argument") == 2
        assert metric("requests_total") == 5
        assert metric("detections_total") == sum(len(reply.detections) for reply in replies) > 0
        assert metric("batch_size_count") == metric("batch_size_sum") == 3
        assert metric("request_duration_seconds_count") == 3
        total = sum(reply.timings.total_ms for reply in replies) / 1000
        assert metric("request_duration_seconds_sum") == pytest.approx(total, rel=1e-4)
        for stage in ["queue", "decode", "preprocess", "inference", "postprocess"]:
            spent = sum(getattr(reply.timings, f"{stage}_ms") for reply in replies) / 1000
            assert metric("stage_duration_seconds_sum", stage=stage) == pytest.approx(
                spent, rel=1e-4
            )


def test_metrics_describe_the_model_the_build_and_the_process(server):
    architecture = "fasterrcnn_mobilenet_v3_large_fpn"
    labels = {"model": "quick", "architecture": architecture, "device": "cpu", "precision": "f32"}
    assert server.metric("boxcar_model_info", **labels) == 1
    assert server.metric("boxcar_build_info", version=boxcar("--version").stdout.split()[-1]) == 1
    assert 50e6 < server.metric("boxcar_process_resident_memory_bytes") < 1.1 * server.peak_memory()
    assert server.metric("boxcar_memory_reserved_bytes") < server.metric(
        "boxcar_memory_budget_bytes"
    )
    assert all(sample.name.startswith("boxcar_") for sample in server.samples())
    assert server.http("GET", "/metrics").headers["Content-Type"].startswith("text/plain")


def test_unknown_models_names_create_no_series(server, cells):
    for name in ["first", "second"]:
        failure(server.detect, cells, model=name)
        assert server.http("POST", f"/v1/models/{name}/detect", cells).status == 404
        assert server.http("POST", f"/v2/models/{name}/infer", b"{}").status == 404
    assert {sample.labels.get("model", "") for sample in server.samples()} == {"", "quick"}
    assert server.metric("boxcar_requests_total", model="", status="not_found") == 6
