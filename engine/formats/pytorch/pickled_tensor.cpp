#include "engine/formats/pytorch/pickled_tensor.h"

#include <array>

#include "engine/base/error.h"

namespace boxcar {
namespace {

struct StorageClass {
  std::string_view name;
  size_t element_size;
  Encoding encoding;
};

constexpr std::array<StorageClass, 16> kStorageClasses = {{
    {"FloatStorage", 4, Encoding::kF32},
    {"HalfStorage", 2, Encoding::kF16},
    {"BFloat16Storage", 2, Encoding::kBF16},
    {"DoubleStorage", 8, Encoding::kF64},
    {"LongStorage", 8, Encoding::kI64},
    {"IntStorage", 4, Encoding::kInteger},
    {"ShortStorage", 2, Encoding::kInteger},
    {"CharStorage", 1, Encoding::kInteger},
    {"ByteStorage", 1, Encoding::kInteger},
    {"BoolStorage", 1, Encoding::kInteger},
    {"UntypedStorage", 1, Encoding::kInteger},
    {"QInt8Storage", 1, Encoding::kInteger},
    {"QUInt8Storage", 1, Encoding::kInteger},
    {"QInt32Storage", 4, Encoding::kInteger},
    {"ComplexFloatStorage", 8, Encoding::kInteger},
    {"ComplexDoubleStorage", 16, Encoding::kInteger},
}};

[[noreturn]] void unsupported_type(std::string_view type) {
  fail(Code::kUnsupported, "its type is ", quote(type),
       "; save the model in float32, float16 or bfloat16");
}

const StorageClass& class_of(const Pickled& storage) {
  const std::string_view name = last_part(storage.argument(1).text);
  for (const StorageClass& known : kStorageClasses) {
    if (known.name == name) return known;
  }
  unsupported_type(name);
}

int64_t integer_of(const Pickled& number) {
  require(number.is_int(), "its shape is damaged");
  return number.integer;
}

Shape integers_of(const Pickled& tuple) {
  require(tuple.kind == Pickled::Kind::kSequence && tuple.items.size() <= 64,
          "its shape is damaged");
  Shape values;
  for (const Pickled* item : tuple.items) values.push_back(integer_of(*item));
  return values;
}

/// `arguments` start with (storage, offset, size, stride, requires_grad, hooks).
PickledTensor describe_plain(std::string_view function, const Pickled& arguments) {
  const Pickled& storage = arguments.item(0);
  require(is_storage(storage), "it has no data, so the file is damaged");
  const StorageClass& type = class_of(storage);
  if (type.name.starts_with("Complex")) unsupported_type(type.name);
  const bool names_dtype = function == "_rebuild_tensor_v3";  // For float8, uint16 and the like.
  if (names_dtype && !arguments.item(6).text.starts_with("torch.uint")) {
    unsupported_type(arguments.item(6).text);
  }
  if (arguments.item(6)["neg"].integer != 0) {
    fail(Code::kUnsupported, "it is a negated view; save tensor.resolve_neg()");
  }
  require(storage.argument(5).is_none(),
          "it is from PyTorch 0.3 or earlier; load the file and save it again");
  return {{.encoding = type.encoding,
           .offset = integer_of(arguments.item(1)),
           .shape = integers_of(arguments.item(2)),
           .strides = integers_of(arguments.item(3))},
          storage.argument(2).text};
}

}  // namespace

bool is_tensor(const Pickled& object) {
  return object.class_path().starts_with("torch.") && object.class_name().starts_with("_rebuild_");
}

PickledTensor describe_tensor(const Pickled& tensor) {
  std::string_view function = tensor.class_name();
  const Pickled* arguments = tensor.arguments;
  for (int wrappers = 0; wrappers < 4 && arguments != nullptr; ++wrappers) {
    if (function == "_rebuild_tensor" || function == "_rebuild_tensor_v2" ||
        function == "_rebuild_tensor_v3") {
      return describe_plain(function, *arguments);
    }
    if (function.starts_with("_rebuild_from_type")) {  // (function, subclass, arguments, state)
      function = last_part(arguments->item(0).text);
      arguments = &arguments->item(2);
    } else if (function.starts_with("_rebuild_parameter") ||
               function == "_rebuild_device_tensor_from_cpu_tensor") {
      function = arguments->item(0).class_name();
      arguments = arguments->item(0).arguments;
    } else {
      break;
    }
  }
  if (function == "_rebuild_qtensor") {
    fail(Code::kUnsupported, "it is quantized; load the model as it was before quantizing");
  }
  require(function != "_rebuild_meta_tensor_no_storage",
          "it was saved from the meta device, and has no values");
  fail(Code::kUnsupported, "it is not a plain tensor (", quote(function),
       "); save dense, unsharded tensors, moved to the CPU");
}

bool is_storage(const Pickled& object) {
  return object.kind == Pickled::Kind::kPersistent && object.argument(0).text == "storage" &&
         object.argument(2).is_string() && object.argument(2).text.size() <= 100;
}

size_t storage_element_size(const Pickled& storage) { return class_of(storage).element_size; }

}  // namespace boxcar
