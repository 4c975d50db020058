#include "engine/formats/pytorch/pickled_array.h"

#include <algorithm>
#include <numeric>

#include "engine/base/error.h"

namespace boxcar {
namespace {

constexpr size_t kMaxRank = 16;

Shape integers_of(const Pickled& tuple) {
  require(tuple.kind == Pickled::Kind::kSequence && tuple.items.size() <= kMaxRank,
          "an array's shape is damaged");
  Shape values;
  for (const Pickled* item : tuple.items) {
    require(item->is_int() && item->integer >= 0, "an array's shape is damaged");
    values.push_back(item->integer);
  }
  return values;
}

/// Protocol 2 has no bytes, so it calls encode(text, "latin1"), and the text is in UTF-8.
bool is_encoded(const Pickled& data) { return data.class_name() == "encode"; }
bool starts_a_character(char byte) { return (byte & 0xc0) != 0x80; }

}  // namespace

bool is_array(const Pickled& object) {
  return object.class_path().starts_with("numpy.") &&
         (object.class_name() == "_frombuffer" ||
          (object.class_name() == "_reconstruct" && object.state != nullptr));
}

// Either _frombuffer(bytes, dtype, shape, order, axes), or the state
// (version, shape, dtype, is_fortran, bytes).
PickledArray describe_array(const Pickled& array) {
  require(is_array(array), "it holds NumPy's ", quote(array.class_name()));
  const bool buffer = array.class_name() == "_frombuffer";
  const bool fortran = buffer ? array.argument(3).text == "F" : array.state->item(3).integer != 0;
  const Shape sizes = integers_of(buffer ? array.argument(2) : array.state->item(1));
  Shape strides(sizes.size());
  int64_t stride = 1;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const size_t axis = fortran ? i : sizes.size() - 1 - i;
    strides[axis] = stride;
    require(!__builtin_mul_overflow(stride, sizes[axis], &stride), "an array's shape is damaged");
  }

  // An array in any other order, such as channels-last, is a transposition of the one stored.
  Shape in_order(sizes.size());
  std::iota(in_order.begin(), in_order.end(), 0);
  const bool transposed = buffer && !array.argument(4).is_none();
  const Shape axes = transposed ? integers_of(array.argument(4)) : in_order;
  require(std::is_permutation(axes.begin(), axes.end(), in_order.begin(), in_order.end()),
          "an array's shape is damaged");

  PickledArray described{.dtype = buffer ? &array.argument(1) : &array.state->item(2),
                         .data = buffer ? &array.argument(0) : &array.state->item(4),
                         .is_row_major = !fortran && axes == in_order};
  for (const int64_t axis : axes) {
    described.shape.push_back(sizes[axis]);
    described.strides.push_back(strides[axis]);
  }
  return described;
}

std::string dtype_code(const Pickled& dtype) {
  require(dtype.state != nullptr, "an array's type is damaged");
  if (dtype.state->item(1).text == ">") {
    fail(Code::kUnsupported, "it holds a big-endian array; save it in native byte order");
  }
  return dtype.argument(0).text.substr(0, 32);
}

std::string bytes_of(const Pickled& data) {
  if (!is_encoded(data)) return data.text;
  const std::string& text = data.argument(0).text;
  std::string bytes;
  bytes.reserve(text.size());
  for (size_t i = 0; i < text.size(); ++i) {
    if (!starts_a_character(text[i])) continue;
    const auto lead = static_cast<unsigned char>(text[i]);
    bytes += static_cast<char>(lead < 0x80 ? lead : lead << 6U | (text[i + 1] & 0x3f));
  }
  return bytes;
}

uint64_t byte_count(const Pickled& data) {
  if (!is_encoded(data)) return data.text.size();
  const std::string& text = data.argument(0).text;
  return std::count_if(text.begin(), text.end(), starts_a_character);
}

}  // namespace boxcar
