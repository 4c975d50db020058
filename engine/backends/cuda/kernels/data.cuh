#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "engine/backends/cuda/kernels/launch.cuh"
#include "engine/backends/host/numbers.h"
#include "engine/tensor/tensor.h"

// Kernels learn their tensors' types as they run. All threads take the same branch, which costs
// nothing beside a load, and one copy of a kernel serves every mix of precisions.

namespace boxcar::cuda {

/// The first six are DType's.
enum class Element : uint8_t { kF32, kI32, kI64, kU8, kBool, kF64, kF16, kBF16 };

/// Sixteen bytes of half precision, which is the most that a thread moves at once.
inline constexpr int kPack = 8;

template <int kCount>
struct Pack {
  float of[kCount];
};

/// 1 or kPack of them, from a multiple of that.
template <int kCount>
__device__ Pack<kCount> floats_at(const float* first) {
  if constexpr (kCount == 1) {
    return {{*first}};
  } else {
    const float4 low = reinterpret_cast<const float4*>(first)[0];
    const float4 high = reinterpret_cast<const float4*>(first)[1];
    return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
  }
}

/// From the low sixteen bits.
template <Precision kHalf>
__device__ float widened(uint32_t bits) {
  if constexpr (kHalf == Precision::kBF16) return __uint_as_float(bits << 16U);
  return __half2float(__ushort_as_half(static_cast<uint16_t>(bits)));
}

template <Precision kHalf>
__device__ Pack<kPack> widened(const uint4& bits) {
  const auto half = [](uint32_t word, unsigned shift) { return widened<kHalf>(word >> shift); };
  return {{half(bits.x, 0), half(bits.x, 16), half(bits.y, 0), half(bits.y, 16), half(bits.z, 0),
           half(bits.z, 16), half(bits.w, 0), half(bits.w, 16)}};
}

/// Two halves in a word.
template <Precision kHalf>
__device__ uint32_t shortened(float low, float high) {
  const auto bits = [](float value) -> uint32_t {
    if constexpr (kHalf == Precision::kBF16)
      return __bfloat16_as_ushort(__float2bfloat16_rn(value));
    return __half_as_ushort(__float2half_rn(value));
  };
  return bits(low) | bits(high) << 16U;
}

template <Precision kHalf>
__device__ uint4 shortened(const Pack<kPack>& values) {
  const auto pair = [&](int at) { return shortened<kHalf>(values.of[at], values.of[at + 1]); };
  return {pair(0), pair(2), pair(4), pair(6)};
}

/// A tensor's elements.
class Data {
 public:
  Data() = default;
  Data(void* data, const TensorType& type)
      : data_(data),
        element_(type.precision == Precision::kF32   ? static_cast<Element>(type.dtype)
                 : type.precision == Precision::kF16 ? Element::kF16
                                                     : Element::kBF16) {}
  Data(const TensorView& view) : Data(view.data, view.type) {}

  BOXCAR_ANYWHERE bool given() const { return data_ != nullptr; }
  BOXCAR_ANYWHERE Element element() const { return element_; }
  /// Its memory, in packs of half precision.
  __device__ const uint4* sixteens() const { return as<uint4>(); }
  bool takes_packs() const { return reinterpret_cast<uintptr_t>(data_) % sizeof(uint4) == 0; }

  // Of an f32 tensor, in any precision.
  __device__ float real(int i) const {
    return element_ == Element::kF32 ? as<float>()[i] : widen(as<uint16_t>()[i]);
  }
  __device__ void set_real(int i, float value) const {
    if (element_ == Element::kF32) {
      as<float>()[i] = value;
    } else {
      as<uint16_t>()[i] = shorten(value);
    }
  }

  /// Likewise, for 1 or kPack of them from a multiple of that.
  template <int kCount>
  __device__ Pack<kCount> pack(int i) const {
    Pack<kCount> values;
    if constexpr (kCount == 1) {
      values.of[0] = real(i);
    } else if (element_ == Element::kF32) {
      values = floats_at<kPack>(as<float>() + i);
    } else {
      const uint4 bits = as<uint4>()[i / kPack];
      values = element_ == Element::kF16 ? widened<Precision::kF16>(bits)
                                         : widened<Precision::kBF16>(bits);
    }
    return values;
  }
  template <int kCount>
  __device__ void set_pack(int i, const Pack<kCount>& values) const {
    const float(&v)[kCount] = values.of;
    if constexpr (kCount == 1) {
      set_real(i, v[0]);
    } else if (element_ == Element::kF32) {
      as<float4>()[i / 4] = {v[0], v[1], v[2], v[3]};
      as<float4>()[i / 4 + 1] = {v[4], v[5], v[6], v[7]};
    } else {
      as<uint4>()[i / kPack] = element_ == Element::kF16 ? shortened<Precision::kF16>(values)
                                                         : shortened<Precision::kBF16>(values);
    }
  }

  // Of any tensor, converted as Cast does.
  template <class T>
  __device__ T get(int i) const {
    switch (element_) {
      case Element::kI32:
        return static_cast<T>(as<int32_t>()[i]);
      case Element::kI64:
        return static_cast<T>(as<int64_t>()[i]);
      case Element::kU8:
      case Element::kBool:
        return static_cast<T>(as<uint8_t>()[i]);
      case Element::kF64:
        return host::convert<T>(as<double>()[i]);
      default:
        return host::convert<T>(real(i));
    }
  }
  template <class T>
  __device__ void set(int i, T value) const {
    switch (element_) {
      case Element::kI32:
        as<int32_t>()[i] = host::convert<int32_t>(value);
        break;
      case Element::kI64:
        as<int64_t>()[i] = host::convert<int64_t>(value);
        break;
      case Element::kU8:
        as<uint8_t>()[i] = host::convert<uint8_t>(value);
        break;
      case Element::kBool:
        as<uint8_t>()[i] = value != 0;
        break;
      case Element::kF64:
        as<double>()[i] = static_cast<double>(value);
        break;
      default:
        set_real(i, static_cast<float>(value));
    }
  }

 private:
  template <class T>
  __device__ T* as() const {
    return static_cast<T*>(data_);
  }
  __device__ float widen(uint16_t bits) const {
    return element_ == Element::kF16 ? widened<Precision::kF16>(bits)
                                     : widened<Precision::kBF16>(bits);
  }
  __device__ uint16_t shorten(float value) const {
    return element_ == Element::kF16 ? shortened<Precision::kF16>(value, 0)
                                     : shortened<Precision::kBF16>(value, 0);
  }

  void* data_ = nullptr;
  Element element_ = Element::kF32;
};

/// Calls `body` with a zero of the type that kernels compute a dtype in.
template <class Body>
void visit_number(DType dtype, const Body& body) {
  if (dtype == DType::kF32) return body(float{});
  if (dtype == DType::kF64) return body(double{});
  body(int64_t{});
}

/// Launches Body<kPack> for each pack of `count` elements if `packs`, and else Body<1> for each.
template <template <int> class Body, class Job>
void for_each_pack(Stream& stream, int64_t count, bool packs, const Job& job) {
  if (packs) return for_each(stream, count / kPack, Body<kPack>{job});
  for_each(stream, count, Body<1>{job});
}

}  // namespace boxcar::cuda
