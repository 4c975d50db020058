"""gRPC's own Python package has only v1alpha's messages, which v1 shares on the wire."""

import queue

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool
from grpc import StatusCode
from grpc_reflection.v1alpha import reflection_pb2
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from support.server import failure, serve, wait_until

Question = reflection_pb2.ServerReflectionRequest
VERSIONS = ["v1", "v1alpha"]


def reflection(channel, version="v1"):
    return channel.stream_stream(
        f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo",
        Question.SerializeToString,
        reflection_pb2.ServerReflectionResponse.FromString,
    )


def file_in(answer):
    first = answer.file_descriptor_response.file_descriptor_proto[0]
    return descriptor_pb2.FileDescriptorProto.FromString(first)


def test_grpcs_own_client_reads_every_service(server):
    database = ProtoReflectionDescriptorDatabase(server.channel)
    pool = descriptor_pool.DescriptorPool(database)
    methods = {
        name: [method.name for method in pool.FindServiceByName(name).methods]
        for name in database.get_services()
    }
    assert len(methods.pop("inference.GRPCInferenceService")) == 20
    assert methods == {
        "boxcar.v1.Detector": ["Detect", "DetectStream", "Watch", "ListCameras", "ListModels"],
        "grpc.health.v1.Health": ["Check", "Watch"],
        "grpc.reflection.v1.ServerReflection": ["ServerReflectionInfo"],
        "grpc.reflection.v1alpha.ServerReflection": ["ServerReflectionInfo"],
    }


@pytest.mark.parametrize("version", VERSIONS)
def test_each_kind_of_question_is_answered_on_one_stream(server, version):
    questions = [
        Question(host="here", list_services=""),
        Question(file_containing_symbol="boxcar.v1.Absent"),
        Question(file_by_filename="../absent.proto"),
        Question(file_containing_extension={"containing_type": "boxcar.v1.DetectRequest"}),
        Question(),
        Question(file_containing_symbol="boxcar.v1.Detector.Detect"),
        Question(file_by_filename="boxcar/v1/detector.proto"),
        Question(all_extension_numbers_of_type="boxcar.v1.DetectRequest"),
    ]
    answers = list(reflection(server.channel, version)(iter(questions), timeout=60))
    assert [answer.original_request for answer in answers] == questions
    listed, *wrong, by_symbol, by_name, numbers = answers
    assert (listed.valid_host, len(listed.list_services_response.service)) == ("here", 5)
    codes = [StatusCode.NOT_FOUND] * 3 + [StatusCode.INVALID_ARGUMENT]
    assert [answer.error_response.error_code for answer in wrong] == [c.value[0] for c in codes]
    assert file_in(by_symbol) == file_in(by_name)
    assert file_in(by_name).service[0].name == "Detector"
    assert numbers.all_extension_numbers_response.base_type_name == "boxcar.v1.DetectRequest"


@pytest.mark.parametrize("version", VERSIONS)
def test_its_messages_are_the_standard_ones(server, version):
    def fields(file):
        return {
            (message.name, f.name, f.number, f.type, f.label, f.type_name.rpartition(".")[2])
            for message in file.message_type
            for f in message.field
        }

    question = Question(file_containing_symbol=f"grpc.reflection.{version}.ServerReflection")
    (answer,) = reflection(server.channel)(iter([question]), timeout=60)
    standard = descriptor_pb2.FileDescriptorProto.FromString(
        reflection_pb2.DESCRIPTOR.serialized_pb
    )
    assert fields(file_in(answer)) == fields(standard)


def test_what_is_no_question_ends_the_call(server):
    long = reflection(server.channel)(iter([Question(host="x" * 5000)]), timeout=60)
    assert failure(next, long)[0] == StatusCode.RESOURCE_EXHAUSTED
    raw = server.channel.stream_stream("/grpc.reflection.v1.ServerReflection/ServerReflectionInfo")
    assert failure(next, raw(iter([b"\xff\xff"]), timeout=60))[0] == StatusCode.INVALID_ARGUMENT
    absent = server.channel.unary_unary("/grpc.reflection.v2.ServerReflection/Info")
    assert failure(absent, b"", timeout=60)[0] == StatusCode.UNIMPLEMENTED


def test_streams_need_no_key_are_limited_and_do_not_hold_up_a_stop(tmp_path):
    (tmp_path / "keys.txt").write_text("reflection-0123456789abcdef")
    ends = queue.Queue()

    def questions():
        yield Question(list_services="")
        ends.get()

    with (
        serve("--repository", tmp_path, "--api-keys", tmp_path / "keys.txt") as server,
        server.new_channel() as other,
    ):

        def status_of_another():
            call = reflection(other)(iter([]), timeout=60)
            return call.code()

        streams = [reflection(server.channel)(questions(), timeout=120) for _ in range(256)]
        try:
            assert all(next(stream).list_services_response.service for stream in streams)
            assert status_of_another() == StatusCode.RESOURCE_EXHAUSTED
            streams[0].cancel()
            wait_until(lambda: status_of_another() == StatusCode.OK)
            assert server.stop() == 0
            assert failure(next, streams[1]) == (StatusCode.UNAVAILABLE, streams[2].details())
            assert "stopping" in streams[2].details()
        finally:
            for _ in streams:
                ends.put(None)
