#include <span>

#include "engine/backends/reference/kernels.h"

namespace boxcar::reference {
namespace {

/// The output is the input with `change` done to each line along `axis`.
template <class Change>
void change_lines(const Operands& io, int64_t axis, const Change& change) {
  const Tensor all(f32(io.inputs[0].shape()));
  copy_elements(io.inputs[0], all);
  const size_t along = axis_in(axis, all.shape().size());
  const int64_t length = all.shape()[along];
  const int64_t step = all.type.strides()[along];
  std::vector<float> line(length);
  for (int64_t index = 0; index < all.type.elements() / length; ++index) {
    float* first = all.as<float>() + index / step * length * step + index % step;
    for (int64_t i = 0; i < length; ++i) line[i] = first[i * step];
    change(std::span(line));
    for (int64_t i = 0; i < length; ++i) first[i * step] = line[i];
  }
  copy_elements(all, io.outputs[0]);
}

/// To a mean of 0 and a variance of 1, and then by the scale and the bias of each one's channel.
template <class Channel>
void normalize(std::span<float> values, float epsilon, const Operands& io,
               const Channel& channel_of) {
  const auto count = static_cast<double>(values.size());
  double mean = 0;
  double variance = 0;
  for (const float value : values) mean += value / count;
  for (const float value : values) variance += (value - mean) * (value - mean) / count;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const double normal = (values[i] - mean) / std::sqrt(variance + epsilon);
    const int64_t c = channel_of(i);
    values[i] =
        static_cast<float>(normal * io.inputs[1].as<float>()[c] + io.inputs[2].as<float>()[c]);
  }
}

}  // namespace

void run(const GroupNorm& op, const Operands& io) {
  const Tensor all(f32(io.inputs[0].shape()));
  copy_elements(io.inputs[0], all);
  const int64_t cells = all.dim(2) * all.dim(3);
  const int64_t length = all.dim(1) / op.groups * cells;
  for (int64_t first = 0; first < all.type.elements(); first += length) {
    normalize(all.values<float>().subspan(first, length), op.epsilon, io,
              [&](int64_t i) { return (first + i) / cells % all.dim(1); });
  }
  copy_elements(all, io.outputs[0]);
}

void run(const LayerNorm& op, const Operands& io) {
  change_lines(io, -1, [&](std::span<float> row) {
    normalize(row, op.epsilon, io, [](int64_t i) { return i; });
  });
}

void run(const Softmax& op, const Operands& io) {
  change_lines(io, op.axis, [](std::span<float> row) {
    const double largest = *std::max_element(row.begin(), row.end());
    double sum = 0;
    for (const float value : row) sum += std::exp(value - largest);
    for (float& value : row) value = static_cast<float>(std::exp(value - largest) / sum);
  });
}

}  // namespace boxcar::reference
