"""The messages of proto/boxcar/v1/detector.proto, from protoc's description of it.

protoc's Python is tied to the protobuf release that made it, and registers its names for the whole
process. These classes are built on import, in a pool of their own, so they work with any release
and beside stubs that a program has generated for itself.
"""

from importlib import resources
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_described = resources.files("boxcar._client").joinpath("detector.binpb").read_bytes()
(FILE,) = descriptor_pb2.FileDescriptorSet.FromString(_described).file
_pool = descriptor_pool.DescriptorPool()
_pool.AddSerializedFile(FILE.SerializeToString())


def _message_class(name: str) -> Any:
    # protobuf 4.22 brought the first of these, and 6 dropped the second.
    make = getattr(message_factory, "GetMessageClass", None)
    make = make or message_factory.MessageFactory(_pool).GetPrototype
    return make(_pool.FindMessageTypeByName(f"{FILE.package}.{name}"))


DetectRequest = _message_class("DetectRequest")
DetectResponse = _message_class("DetectResponse")
WatchRequest = _message_class("WatchRequest")
ListCamerasResponse = _message_class("ListCamerasResponse")
ListModelsResponse = _message_class("ListModelsResponse")
PixelFormat = _pool.FindEnumTypeByName(f"{FILE.package}.PixelFormat")
