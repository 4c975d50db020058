#include <cstring>
#include <numbers>
#include <vector>

#include "engine/backends/reference/kernels.h"

namespace boxcar::reference {
namespace {

/// How many of an axis's `cells` PyTorch's nearest resize of the padding mask leaves on the image.
int64_t cells_on_image(int64_t cells, int64_t padded, int64_t size) {
  int64_t count = 0;
  while (count < cells && nearest_source(count, padded, cells) < size) ++count;
  return count;
}

/// [count, width]: sines and cosines, in turn, of the position scaled to a full turn.
std::vector<float> sine_table(int64_t count, int64_t width) {
  std::vector<float> table(count * width);
  for (int64_t c = 0; c < width; c += 2) {
    const float period = std::pow(10000.0F, static_cast<float>(c) / static_cast<float>(width));
    for (int64_t i = 0; i < count; ++i) {
      const float turn = static_cast<float>(i + 1) / (static_cast<float>(count) + 1e-6F);
      const float angle = turn * (2 * std::numbers::pi_v<float>) / period;
      table[i * width + c] = std::sin(angle);
      table[i * width + c + 1] = std::cos(angle);
    }
  }
  return table;
}

void attend(const float* query, const float* keys, const float* values, int64_t count,
            int64_t stride, std::span<float> result) {
  const auto width = std::ssize(result);
  std::vector<double> weights(count);
  for (int64_t key = 0; key < count; ++key) {
    for (int64_t c = 0; c < width; ++c) weights[key] += double{query[c]} * keys[key * stride + c];
    weights[key] /= std::sqrt(static_cast<double>(width));
  }
  const double largest = count > 0 ? *std::max_element(weights.begin(), weights.end()) : 0;
  double total = 0;
  for (double& weight : weights) total += weight = std::exp(weight - largest);
  for (int64_t c = 0; c < width; ++c) {
    double sum = 0;
    for (int64_t key = 0; key < count; ++key)
      sum += weights[key] / total * values[key * stride + c];
    result[c] = static_cast<float>(sum);
  }
}

}  // namespace

void run(const Attention& op, const Operands& io) {
  const TensorView& output = io.outputs[0];
  const int64_t channels = output.dim(2);
  const int64_t width = channels / op.heads;
  const auto row = [&](const TensorView& view, int64_t n, int64_t index) {
    return view.as<float>() + (n % view.dim(0) * view.dim(1) + index) * channels;
  };
  for (int64_t n = 0; n < output.dim(0); ++n) {
    const int64_t count =
        io.inputs.size() > 3 ? io.inputs[3].as<int32_t>()[n] : io.inputs[1].dim(1);
    for (int64_t query = 0; query < output.dim(1); ++query) {
      for (int64_t head = 0; head < channels; head += width) {
        attend(row(io.inputs[0], n, query) + head, row(io.inputs[1], n, 0) + head,
               row(io.inputs[2], n, 0) + head, count, channels,
               {row(output, n, query) + head, static_cast<size_t>(width)});
      }
    }
  }
}

void run(const ImageTokens& /*op*/, const Operands& io) {
  const TensorView& input = io.inputs[0];
  const Maps features(input);
  const int64_t channels = input.dim(1);
  const int64_t half = channels / 2;
  const bool learned = io.inputs.size() > 3;
  std::memset(io.outputs[0].data, 0, io.outputs[0].type.bytes());
  std::memset(io.outputs[1].data, 0, io.outputs[1].type.bytes());

  for (int64_t n = 0; n < input.dim(0); ++n) {
    const int32_t* size = io.inputs[2].as<int32_t>() + 2 * n;
    const int64_t rows = cells_on_image(input.dim(2), io.inputs[1].dim(2), size[0]);
    const int64_t columns = cells_on_image(input.dim(3), io.inputs[1].dim(3), size[1]);
    const std::vector<float> row_sines = sine_table(learned ? 0 : rows, half);
    const std::vector<float> column_sines = sine_table(learned ? 0 : columns, half);
    const float* row_table = learned ? io.inputs[3].as<float>() : row_sines.data();
    const float* column_table = learned ? io.inputs[4].as<float>() : column_sines.data();

    io.outputs[2].as<int32_t>()[n] = static_cast<int32_t>(rows * columns);
    for (int64_t cell = 0; cell < rows * columns; ++cell) {
      const int64_t y = cell / columns;
      const int64_t x = cell % columns;
      const int64_t offset = (n * io.outputs[0].dim(1) + cell) * channels;
      float* token = io.outputs[0].as<float>() + offset;
      for (int64_t c = 0; c < channels; ++c) token[c] = features(n, c, y, x);
      // transformers puts the row first for sines, and the column first for learned positions.
      float* position = io.outputs[1].as<float>() + offset;
      std::copy_n(row_table + y * half, half, position + (learned ? half : 0));
      std::copy_n(column_table + x * half, half, position + (learned ? 0 : half));
    }
  }
}

}  // namespace boxcar::reference
