import grpc
from support.server import as_dicts, pb
from tritonclient.grpc import service_pb2, service_pb2_grpc

FRAMES = 60


def test_a_live_stream_reports_what_it_drops_and_answers_its_last_frame(narrow_server, cells):
    before = narrow_server.metric("boxcar_requests_total", model="slow", status="dropped")
    frames = [
        pb.DetectRequest(model="slow", id=str(n), image=cells, latest_only=True)
        for n in range(FRAMES)
    ]
    replies = list(narrow_server.stub.DetectStream(iter(frames), timeout=600))
    assert [reply.id for reply in replies] == [frame.id for frame in frames]
    dropped = [reply for reply in replies if reply.dropped]
    assert len(dropped) > FRAMES / 2
    assert {(reply.error_code, len(reply.detections)) for reply in dropped} == {
        (grpc.StatusCode.ABORTED.value[0], 0)
    }
    alone = as_dicts(narrow_server.detect(cells, model="slow"))
    assert as_dicts(replies[0]) == as_dicts(replies[-1]) == alone != []
    assert narrow_server.metric(
        "boxcar_requests_total", model="slow", status="dropped"
    ) == before + len(dropped)


def test_more_frames_than_can_wait_are_all_answered(narrow_server, cells):
    first = pb.DetectRequest(model="slow", image=cells, latest_only=True)
    frames = [first, *[pb.DetectRequest(model="slow", latest_only=True)] * 3000, first]
    replies = list(narrow_server.stub.DetectStream(iter(frames), timeout=600))
    assert len(replies) == len(frames) and replies[-1].detections


def test_the_standard_protocols_stream_can_be_live_too(narrow_server, cells):
    request = service_pb2.ModelInferRequest(
        model_name="slow", parameters={"latest_only": {"bool_param": True}}
    )
    request.inputs.add(
        name="image", datatype="BYTES", shape=[1], contents={"bytes_contents": [cells]}
    )
    stub = service_pb2_grpc.GRPCInferenceServiceStub(narrow_server.channel)
    replies = list(stub.ModelStreamInfer(iter([request] * FRAMES), timeout=600))
    dropped = [reply.infer_response.parameters["dropped"].bool_param for reply in replies]
    assert dropped == [bool(reply.error_message) for reply in replies]
    assert len(replies) == FRAMES and sum(dropped) > FRAMES / 2 and not dropped[-1]
