from google.protobuf import descriptor_pb2, descriptor_pool
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from tritonclient.grpc import service_pb2

SERVICE = "inference.GRPCInferenceService"


def facts(field):
    kind = field.message_type or field.enum_type
    oneof = field.containing_oneof
    return field.name, field.type, field.is_repeated, kind and kind.full_name, oneof and oneof.name


def assert_subset(ours, theirs, seen):
    seen.add(ours.full_name)
    for field in ours.fields:
        other = theirs.fields_by_number[field.number]
        assert facts(field) == facts(other), field.full_name
        for value in field.enum_type.values if field.enum_type else []:
            assert other.enum_type.values_by_number[value.number].name == value.name
        if field.message_type:
            assert_subset(field.message_type, other.message_type, seen)


def shape_of(method):
    described = descriptor_pb2.MethodDescriptorProto()
    method.CopyToProto(described)
    types = method.input_type.full_name, method.output_type.full_name
    return method.name, types, described.client_streaming, described.server_streaming


def test_the_service_that_reflection_describes_is_tritonclients(server):
    database = ProtoReflectionDescriptorDatabase(server.channel)
    assert SERVICE in database.get_services()
    ours = descriptor_pool.DescriptorPool(database).FindServiceByName(SERVICE)
    theirs = service_pb2.DESCRIPTOR.services_by_name["GRPCInferenceService"]
    assert sorted(map(shape_of, ours.methods)) == sorted(map(shape_of, theirs.methods))

    seen = set()
    for method in ours.methods:
        other = theirs.methods_by_name[method.name]
        assert_subset(method.input_type, other.input_type, seen)
        assert_subset(method.output_type, other.output_type, seen)
    assert {"inference.ModelInput", "inference.StatisticDuration"} < seen
