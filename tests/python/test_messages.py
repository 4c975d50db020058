"""The package's messages against the .proto file."""

from boxcar._client import messages
from google.protobuf import descriptor_pb2
from support.server import pb


def test_the_messages_are_those_of_the_proto_file():
    compiled = descriptor_pb2.FileDescriptorProto.FromString(pb.DESCRIPTOR.serialized_pb)
    ours = messages.describe_file()
    assert ours.package == compiled.package
    assert list(ours.enum_type) == list(compiled.enum_type)
    assert list(ours.message_type) == list(compiled.message_type)


def test_they_live_beside_stubs_that_a_program_generated():
    assert messages.DetectRequest is not pb.DetectRequest
    request = messages.DetectRequest(threshold=0, labels=["cat"]).SerializeToString()
    assert pb.DetectRequest.FromString(request) == pb.DetectRequest(threshold=0, labels=["cat"])
