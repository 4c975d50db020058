#include "engine/formats/stored_tensor.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <utility>

#include "engine/backends/cpu/threading/parallel_for.h"
#include "engine/base/error.h"

namespace boxcar {
namespace {

static_assert(std::endian::native == std::endian::little, "weights files are little-endian");

constexpr size_t kMaxRank = 16;
// Half precision doubles, and tied weights repeat. Far beyond that lie only strides of 0 and
// compression bombs.
constexpr uint64_t kMaxGrowth = 16;
constexpr uint64_t kAlwaysAllowed = uint64_t{64} << 20U;

float from_half(uint16_t half) {
  const uint32_t sign = (half & 0x8000U) << 16U;
  const uint32_t magnitude = half & 0x7fffU;
  uint32_t bits = (magnitude << 13U) + ((127U - 15U) << 23U);
  if (magnitude >= 0x7c00) bits |= 0x7f800000U;  // Infinity or NaN.
  if (magnitude < 0x400) bits = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  return std::bit_cast<float>(sign | bits);
}

bool is_contiguous(const StoredTensor& stored) {
  int64_t expected = 1;
  for (size_t axis = stored.shape.size(); axis-- > 0;) {
    if (stored.shape[axis] != 1 && stored.strides[axis] != expected) return false;
    expected *= stored.shape[axis];
  }
  return true;
}

void check_bounds(const StoredTensor& stored) {
  require(stored.shape.size() <= kMaxRank && stored.strides.size() == stored.shape.size(),
          "its shape is damaged");
  if (element_count(stored.shape) == 0) return;
  int64_t last = stored.offset;
  bool inside = last >= 0;
  for (size_t axis = 0; inside && axis < stored.shape.size(); ++axis) {
    int64_t reach = 0;
    inside = stored.strides[axis] >= 0 &&
             !__builtin_mul_overflow(stored.shape[axis] - 1, stored.strides[axis], &reach) &&
             !__builtin_add_overflow(last, reach, &last);
  }
  require(inside && static_cast<uint64_t>(last) < stored.storage.bytes / size_of(stored.encoding),
          "it reaches outside its data, so the file is damaged");
}

template <class Element, class Convert>
void gather(const StoredTensor& stored, const Buffer& storage, std::span<float> out,
            const Convert& convert) {
  const bool flat = is_contiguous(stored);
  const Shape shape = flat ? Shape{std::ssize(out)} : stored.shape;
  const Shape strides = flat ? Shape{1} : stored.strides;
  const int64_t width = shape.back();
  const int64_t step = strides.back();
  const auto* elements = reinterpret_cast<const Element*>(storage.data());
  Shape index(shape.size() - 1);
  int64_t row = stored.offset;
  for (float* to = out.data(); to != out.data() + out.size(); to += width) {
    for (int64_t i = 0; i < width; ++i) to[i] = convert(elements[row + i * step]);
    for (size_t axis = index.size(); axis-- > 0;) {
      if (++index[axis] < shape[axis]) {
        row += strides[axis];
        break;
      }
      row -= strides[axis] * (shape[axis] - 1);
      index[axis] = 0;
    }
  }
}

void convert(const StoredTensor& stored, const Buffer& storage, std::span<float> out) {
  if (stored.encoding == Encoding::kF16) {
    gather<uint16_t>(stored, storage, out, [](uint16_t bits) { return from_half(bits); });
  } else if (stored.encoding == Encoding::kBF16) {
    gather<uint16_t>(stored, storage, out,
                     [](uint32_t bits) { return std::bit_cast<float>(bits << 16U); });
  } else if (stored.encoding == Encoding::kF64) {
    gather<double>(stored, storage, out, [](double value) { return static_cast<float>(value); });
  } else if (stored.encoding == Encoding::kU8) {
    gather<uint8_t>(stored, storage, out, [](float value) { return value; });
  } else if (stored.encoding == Encoding::kI8) {
    gather<int8_t>(stored, storage, out, [](float value) { return value; });
  } else if (stored.encoding == Encoding::kI16) {
    gather<int16_t>(stored, storage, out, [](float value) { return value; });
  } else if (stored.encoding == Encoding::kI64) {
    gather<int64_t>(stored, storage, out, [](int64_t value) { return static_cast<float>(value); });
  } else {
    gather<float>(stored, storage, out, [](float value) { return value; });
  }
}

struct View {
  const StoredTensor* stored;
  std::span<float> values;
};

void fill(const std::vector<View>& views, const ReadStorage& read) {
  const StoredTensor& first = *views[0].stored;
  if (views.size() == 1 && first.encoding == Encoding::kF32 && is_contiguous(first) &&
      views[0].values.size_bytes() == first.storage.bytes) {
    read(first.storage, std::as_writable_bytes(views[0].values));
    return;
  }
  const Buffer storage = Buffer::allocate(first.storage.bytes);
  read(first.storage, {storage.data(), storage.size()});
  for (const View& view : views) convert(*view.stored, storage, view.values);
}

}  // namespace

size_t size_of(Encoding encoding) {
  if (encoding == Encoding::kU8 || encoding == Encoding::kI8) return 1;
  if (encoding == Encoding::kF64 || encoding == Encoding::kI64) return 8;
  return encoding == Encoding::kF32 ? 4 : 2;
}

NamedTensors read_tensors(const std::vector<StoredTensor>& stored, uint64_t file_size,
                          const ReadStorage& read) {
  uint64_t allowance = kAlwaysAllowed + kMaxGrowth * file_size;
  const auto claim = [&](uint64_t bytes) {
    if (bytes > allowance) {
      fail(Code::kTooLarge, "the tensors would take more than ", kMaxGrowth,
           " times the file's size, which no trained model does");
    }
    allowance -= bytes;
  };

  NamedTensors tensors;
  std::map<std::pair<uint64_t, uint64_t>, std::vector<View>> by_storage;
  for (const StoredTensor& one : stored) {
    with_context("tensor " + quote(one.name), [&] {
      // torch.tensor([4]) is of integers, so a factor that a config wrote without a point is too.
      const bool is_factor = one.shape == Shape{1} && one.name.ends_with("_scale");
      if (one.encoding == Encoding::kInteger || (one.encoding == Encoding::kI64 && !is_factor)) {
        if (!one.name.ends_with(".weight")) return;
        fail(Code::kUnsupported, "it holds integers; load the model as it was before quantizing");
      }
      check_bounds(one);
      const TensorType type{DType::kF32, one.shape};
      claim(type.bytes());
      const auto [entry, added] = tensors.emplace(one.name, Tensor(type));
      require(added, "the file has two of that name");
      if (type.elements() == 0) return;
      std::vector<View>& views = by_storage[{one.storage.position, one.storage.bytes}];
      if (views.empty()) claim(one.storage.bytes);
      views.push_back({&one, entry->second.values<float>()});
    });
  }

  std::vector<const std::vector<View>*> jobs;
  jobs.reserve(by_storage.size());
  for (const auto& entry : by_storage) jobs.push_back(&entry.second);
  parallel_for(std::ssize(jobs), [&](int64_t job, int) { fill(*jobs[job], read); });
  return tensors;
}

}  // namespace boxcar
