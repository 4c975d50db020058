"""The messages of proto/boxcar/v1/detector.proto. A test keeps the two alike.

protoc's output is tied to the protobuf release that made it, and registers its names for the whole
process. These classes are built on import, in a pool of their own, so they work with any release
and beside stubs that a program has generated for itself.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

PACKAGE = "boxcar.v1"
PIXEL_FORMATS = ("UNSPECIFIED", "RGB", "BGR", "GRAY")

# Each field is its name, number and type, then "repeated", "optional" or its oneof's name.
_MESSAGES: dict[str, list[tuple[str, int, str, str]]] = {
    "DetectRequest": [
        ("model", 1, "string", ""),
        ("id", 2, "string", ""),
        ("image", 3, "bytes", "input"),
        ("pixels", 4, "Pixels", "input"),
        ("threshold", 5, "float", "optional"),
        ("max_detections", 6, "uint32", ""),
        ("labels", 7, "string", "repeated"),
        ("priority", 8, "uint32", ""),
        ("latest_only", 9, "bool", ""),
    ],
    "Pixels": [
        ("width", 1, "uint32", ""),
        ("height", 2, "uint32", ""),
        ("format", 3, "PixelFormat", ""),
        ("data", 4, "bytes", ""),
    ],
    "DetectResponse": [
        ("model", 1, "string", ""),
        ("id", 2, "string", ""),
        ("detections", 3, "Detection", "repeated"),
        ("width", 4, "uint32", ""),
        ("height", 5, "uint32", ""),
        ("timings", 6, "Timings", ""),
        ("error", 7, "string", ""),
        ("error_code", 8, "int32", ""),
        ("dropped", 9, "bool", ""),
        ("request_id", 10, "string", ""),
        ("model_version", 11, "int64", ""),
    ],
    "Detection": [
        ("box", 1, "float", "repeated"),
        ("score", 2, "float", ""),
        ("label_id", 3, "int32", ""),
        ("label", 4, "string", ""),
    ],
    "Timings": [
        ("queue_ms", 1, "float", ""),
        ("decode_ms", 2, "float", ""),
        ("preprocess_ms", 3, "float", ""),
        ("inference_ms", 4, "float", ""),
        ("postprocess_ms", 5, "float", ""),
        ("total_ms", 6, "float", ""),
    ],
    "ListModelsRequest": [],
    "ListModelsResponse": [("models", 1, "Model", "repeated")],
    "Model": [
        ("name", 1, "string", ""),
        ("architecture", 2, "string", ""),
        ("labels", 3, "string", "repeated"),
        ("threshold", 4, "float", ""),
        ("max_detections", 5, "uint32", ""),
        ("device", 6, "string", ""),
        ("precision", 7, "string", ""),
        ("version", 8, "int64", ""),
    ],
}


def _add_field(message: Any, name: str, number: int, kind: str, role: str) -> None:
    field = message.field.add(name=name, number=number)
    field.label = field.LABEL_REPEATED if role == "repeated" else field.LABEL_OPTIONAL
    if kind.islower():
        field.type = getattr(field, f"TYPE_{kind.upper()}")
    else:
        field.type = field.TYPE_MESSAGE if kind in _MESSAGES else field.TYPE_ENUM
        field.type_name = f".{PACKAGE}.{kind}"
    if role == "optional":
        field.proto3_optional = True
        role = f"_{name}"  # proto3 records presence with a oneof of one field.
    if role not in ("", "repeated"):
        if all(oneof.name != role for oneof in message.oneof_decl):
            message.oneof_decl.add(name=role)
        field.oneof_index = [oneof.name for oneof in message.oneof_decl].index(role)


def describe_file() -> Any:
    """The file's messages and enums, as protoc describes them."""
    file = descriptor_pb2.FileDescriptorProto(
        name="boxcar/v1/detector.proto", package=PACKAGE, syntax="proto3"
    )
    formats = file.enum_type.add(name="PixelFormat")
    for number, name in enumerate(PIXEL_FORMATS):
        formats.value.add(name=f"PIXEL_FORMAT_{name}", number=number)
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field in fields:
            _add_field(message, *field)
    return file


def _make_classes() -> dict[str, Any]:
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(describe_file().SerializeToString())
    # protobuf 4.22 brought the first of these, and 6 dropped the second.
    make = getattr(message_factory, "GetMessageClass", None)
    make = make or message_factory.MessageFactory(pool).GetPrototype
    return {name: make(pool.FindMessageTypeByName(f"{PACKAGE}.{name}")) for name in _MESSAGES}


_CLASSES = _make_classes()
DetectRequest = _CLASSES["DetectRequest"]
DetectResponse = _CLASSES["DetectResponse"]
ListModelsResponse = _CLASSES["ListModelsResponse"]
