"""The package's messages against the .proto file."""

import dataclasses

import boxcar
import pytest
from boxcar._client import messages
from boxcar._client.frames import FrameMaker
from google.protobuf import descriptor_pb2
from support.server import pb

CURE = "protoc -I proto -o python/boxcar/_client/detector.binpb boxcar/v1/detector.proto"


def test_the_messages_are_those_of_the_proto_file():
    compiled = descriptor_pb2.FileDescriptorProto.FromString(pb.DESCRIPTOR.serialized_pb)
    ours = descriptor_pb2.FileDescriptorProto()
    ours.CopyFrom(messages.FILE)
    for message in ours.message_type:
        for field in message.field:
            field.ClearField("json_name")  # protoc leaves it out of its Python.
    assert ours.package == compiled.package, CURE
    assert list(ours.enum_type) == list(compiled.enum_type), CURE
    assert list(ours.message_type) == list(compiled.message_type), CURE


def test_model_info_has_every_field_of_the_message():
    names = {field.name for field in dataclasses.fields(boxcar.ModelInfo)}
    assert names == set(pb.Model.DESCRIPTOR.fields_by_name)


def test_options_reach_the_fields_of_their_names_and_none_leaves_one_unset():
    def sent(**options):
        return pb.DetectRequest.FromString(FrameMaker(options, stream=False).make(b"x").request)

    given = {"model": "m", "threshold": 0, "labels": ["cat"], "max_detections": 3, "priority": 2}
    given |= {"tile": 0, "tile_overlap": 0.25, "nms_threshold": 0}
    assert sent(**given, bgr=True, request_id="r") == pb.DetectRequest(image=b"x", **given)
    assert sent(**dict.fromkeys(given)) == pb.DetectRequest(image=b"x")


@pytest.mark.parametrize("keyword", ["treshold", "pixels", "latest_only"])
def test_a_keyword_that_is_no_option_is_refused(keyword):
    with pytest.raises(TypeError, match=f"'{keyword}'.*threshold"):
        FrameMaker({keyword: 1}, stream=False)


@pytest.mark.parametrize(
    "option", [{"tile": -1}, {"tile": 0.5}, {"tile": True}, {"tile_overlap": 20}], ids=str
)
def test_a_tile_that_makes_no_sense_is_refused(option):
    with pytest.raises(ValueError, match=f"^{next(iter(option))} must be"):
        FrameMaker(option, stream=False)


@pytest.mark.parametrize("value", [-0.1, 45, float("nan")])
def test_an_nms_threshold_that_is_no_share_is_refused(value):
    with pytest.raises(ValueError, match=r"^nms_threshold must be from 0 to 1"):
        FrameMaker({"nms_threshold": value}, stream=False)


def test_they_live_beside_stubs_that_a_program_generated():
    assert messages.DetectRequest is not pb.DetectRequest
    request = messages.DetectRequest(threshold=0, labels=["cat"]).SerializeToString()
    assert pb.DetectRequest.FromString(request) == pb.DetectRequest(threshold=0, labels=["cat"])
