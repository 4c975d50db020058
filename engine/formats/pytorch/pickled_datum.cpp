#include "engine/formats/pytorch/pickled_datum.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "engine/base/error.h"
#include "engine/formats/pytorch/pickled_array.h"
#include "engine/formats/pytorch/pickled_tensor.h"
#include "engine/formats/text/datum_builder.h"

namespace boxcar {
namespace {

using Kind = Pickled::Kind;

constexpr size_t kMaxArrayBytes = 8192;
constexpr int kMaxTensors = 256;

/// The double with the float's shortest digits: 0.485, not 0.48500001430511475.
double widened(float value) {
  std::array<char, 32> text{};
  double result = value;
  const char* end = std::to_chars(text.data(), text.data() + text.size(), value).ptr;
  std::from_chars(text.data(), end, result);
  return result;
}

std::string small_bytes_of(const Pickled& data) {
  require(std::max(data.text.size(), data.argument(0).text.size()) <= kMaxArrayBytes,
          "an array is too large for a setting");
  return bytes_of(data);
}

template <class Number>
std::vector<double> numbers_in(const std::string& bytes) {
  std::vector<double> values;
  for (size_t at = 0; at + sizeof(Number) <= bytes.size(); at += sizeof(Number)) {
    Number value{};
    std::memcpy(&value, &bytes[at], sizeof value);
    if constexpr (std::is_same_v<Number, float>) {
      values.push_back(widened(value));
    } else {
      values.push_back(static_cast<double>(value));
    }
  }
  return values;
}

std::vector<double> numpy_values(const Pickled& dtype, const Pickled& data) {
  const std::string code = dtype_code(dtype);
  if (code == "f8") return numbers_in<double>(small_bytes_of(data));
  if (code == "f4") return numbers_in<float>(small_bytes_of(data));
  if (code == "i8") return numbers_in<int64_t>(small_bytes_of(data));
  if (code == "i4") return numbers_in<int32_t>(small_bytes_of(data));
  fail(Code::kUnsupported, "it holds NumPy's type ", quote(code));
}

class Converter {
 public:
  explicit Converter(TorchFile& file) : file_(file) {}

  const Datum& result() const { return builder_.result(); }

  // The builder's limit on nesting ends a cycle.
  void add(const Pickled& object) {
    if (object.kind == Kind::kBool) return builder_.add(Datum::boolean(object.integer != 0));
    if (object.is_int()) return builder_.add(Datum::number(static_cast<double>(object.integer)));
    if (object.kind == Kind::kFloat) return builder_.add(Datum::number(object.real));
    if (object.is_string()) return builder_.add(Datum::string(object.text));
    if (is_tensor(object)) return add_tensor(object);
    if (object.class_path().starts_with("numpy.")) return add_numpy(object);
    if (object.keyed) return add_map(object, "");
    if (object.kind == Kind::kSequence || !object.items.empty()) {
      builder_.open_list();
      for (const Pickled* item : object.items) add(*item);
      builder_.close();
    } else if (object.kind == Kind::kObject) {
      add_map(object.attributes(), object.class_name());
    } else {
      builder_.add({});
    }
  }

 private:
  void add_map(const Pickled& map, std::string_view class_name) {
    builder_.open_map();
    for (size_t i = 0; i < 2 * map.entries(); ++i) add(map.item(i));
    if (!class_name.empty()) {
      builder_.add(Datum::string("__class__"));
      builder_.add(Datum::string(std::string(class_name)));
    }
    builder_.close();
  }

  void add_tensor(const Pickled& object) {
    require(++tensors_ <= kMaxTensors, "it holds too many tensors for a setting");
    const NamedTensors read = file_.read({{"", &object}});
    require(!read.empty(), "it is a tensor of integers");
    const Tensor& tensor = read.begin()->second;
    require(tensor.type.bytes() <= kMaxArrayBytes, "a tensor is too large for a setting");
    std::vector<double> values;
    for (const float value : tensor.values<float>()) values.push_back(widened(value));
    add_array(tensor.shape(), values);
  }

  void add_numpy(const Pickled& object) {
    if (object.class_name() == "scalar") {  // (dtype, bytes)
      const std::string& code = object.argument(0).argument(0).text;
      if (code.starts_with('U')) return add_numpy_string(small_bytes_of(object.argument(1)));
      return add_array({}, numpy_values(object.argument(0), object.argument(1)));
    }
    const PickledArray array = describe_array(object);
    require(array.is_row_major, "an array is in Fortran order");
    require(array.shape.size() <= 4, "an array has too many axes for a setting");
    add_array(array.shape, numpy_values(*array.dtype, *array.data));
  }

  /// Labels from np.unique or pandas are numpy.str_, which is UTF-32.
  void add_numpy_string(const std::string& bytes) {
    std::u32string text(bytes.size() / sizeof(char32_t), 0);
    std::memcpy(text.data(), bytes.data(), text.size() * sizeof(char32_t));
    builder_.add(Datum::string(to_utf8(text)));
  }

  void add_array(std::span<const int64_t> shape, std::span<const double> values) {
    require(element_count({shape.begin(), shape.end()}) == std::ssize(values) && !values.empty(),
            "an array is empty or damaged");
    if (shape.empty()) return builder_.add(Datum::number(values[0]));
    builder_.open_list();
    const size_t step = values.size() / shape[0];
    for (size_t at = 0; at < values.size(); at += step) {
      add_array(shape.subspan(1), values.subspan(at, step));
    }
    builder_.close();
  }

  TorchFile& file_;
  DatumBuilder builder_;
  int tensors_ = 0;
};

}  // namespace

Datum to_datum(const Pickled& object, TorchFile& file) {
  Converter converter(file);
  converter.add(object);
  return converter.result();
}

}  // namespace boxcar
