#include "engine/graph/ops/products.h"

#include <algorithm>
#include <cmath>

#include "engine/base/error.h"

namespace boxcar {
namespace {

Shape leading(const Shape& shape) {
  return {shape.begin(), shape.end() - std::min<long>(std::ssize(shape), 2)};
}

}  // namespace

MatMul::Extents MatMul::extents(const Shape& a, const Shape& b) {
  if (a.empty() || b.empty() || a.back() != b[b.size() > 1 ? b.size() - 2 : 0]) {
    fail(Code::kInvalidArgument, "cannot multiply ", to_string(a), " by ", to_string(b));
  }
  return {broadcast(leading(a), leading(b)), a.size() > 1 ? a[a.size() - 2] : 1, a.back(),
          b.size() > 1 ? b.back() : 1};
}

double MatMul::multiply_adds(const Types& inputs, const Types& outputs) {
  return for_each_result(outputs, inputs[0].shape.back());
}

Types MatMul::infer(const Types& inputs) const {
  expect_inputs(inputs, 2);
  for (const TensorType& input : inputs) expect_dtype("input", input, DType::kF32);
  Extents product = extents(inputs[0].shape, inputs[1].shape);
  if (inputs[0].rank() > 1) product.batch.push_back(product.rows);
  if (inputs[1].rank() > 1) product.batch.push_back(product.columns);
  return {f32(product.batch)};
}

float ScaledAttention::scale_for(int64_t depth) const {
  return scale > 0 ? scale : 1 / std::sqrt(static_cast<float>(depth));
}

double ScaledAttention::multiply_adds(const Types& inputs, const Types& outputs) {
  return for_each_result(outputs, 2 * inputs[1].shape.back());
}

Types ScaledAttention::infer(const Types& inputs) const {
  expect_inputs(inputs, 3, 4);
  for (size_t i = 0; i < 3; ++i) {
    require(inputs[i].rank() >= 2, "its queries, keys and values should have two axes or more");
  }
  TensorType scores = MatMul{}.infer({inputs[0], inputs[1]})[0];
  if (inputs.size() > 3) {
    if (inputs[3].dtype != DType::kBool) expect_dtype("mask", inputs[3], DType::kF32);
    expect("scores", scores, broadcast(scores.shape, inputs[3].shape));
  }
  require(inputs[0].shape.back() > 0 && scores.shape.back() > 0, "it has no keys");
  return MatMul{}.infer({scores, inputs[2]});
}

int64_t matrix_offset(const Shape& shape, const Shape& batch, int64_t index) {
  const size_t axes = shape.size() - std::min<size_t>(shape.size(), 2);
  int64_t stride = extent_of(shape, axes, shape.size());
  int64_t offset = 0;
  for (size_t back = 1; back <= axes; ++back) {
    const int64_t extent = shape[axes - back];
    offset += index % extent * stride;
    index /= batch[batch.size() - back];
    stride *= extent;
  }
  return offset;
}

}  // namespace boxcar
