#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/tensor/tensor.h"
#include "inference/inference.pb.h"

// Tensors as the Open Inference Protocol has them.

namespace boxcar {

inline constexpr std::string_view kBytesType = "BYTES";

const char* datatype_of(DType dtype);
/// Fails on BYTES, and on what no graph takes.
DType dtype_of(std::string_view datatype);

/// One input of a request, which it checks and takes its data from.
class WireInput {
 public:
  WireInput(inference::ModelInferRequest& request, int index);

  const std::string& name() const { return input_.name(); }
  const std::string& datatype() const { return input_.datatype(); }
  const Shape& shape() const { return shape_; }

  /// The elements' bytes, for any datatype but BYTES.
  std::string take_raw();
  /// For BYTES.
  std::vector<std::string> take_strings();
  Tensor take_tensor();

 private:
  inference::ModelInferRequest::InferInputTensor& input_;
  std::string* raw_ = nullptr;
  Shape shape_;
};

/// Appends an element of a raw BYTES tensor.
void append_string(std::string_view element, std::string& raw);
/// The elements of one. Fails unless it has exactly `count`.
std::vector<std::string_view> split_strings(std::string_view raw, int64_t count);

}  // namespace boxcar
