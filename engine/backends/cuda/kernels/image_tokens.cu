#include "engine/backends/cuda/kernels/indexing.cuh"

namespace boxcar::cuda {
namespace {

struct TokenOne {
  __device__ void operator()(int index) const {
    const int c = index % features.channels;
    const int cell = index / features.channels % (features.height * features.width);
    const int n = index / features.channels / (features.height * features.width);
    const int rows = cells_on_image(features.height, padded_height, sizes[2 * n]);
    const int columns = cells_on_image(features.width, padded_width, sizes[2 * n + 1]);
    if (c == 0 && cell == 0) counts[n] = rows * columns;
    const bool live = cell < rows * columns;
    tokens.set_real(index, live ? features(n, c, cell / columns, cell % columns) : 0);

    // transformers puts the row first for sines, and the column first for learned positions.
    const int half = features.channels / 2;
    const bool of_row = (c < half) != row_table.given();
    float position = 0;
    if (live) {
      const int i = of_row ? cell / columns : cell % columns;
      position = row_table.given() ? (of_row ? row_table : column_table).real(i * half + c % half)
                                   : wave(i, of_row ? rows : columns, c % half, half);
    }
    positions.set_real(index, position);
  }

  /// How many cells PyTorch's nearest resize of the padding mask leaves on the image.
  __device__ static int cells_on_image(int cells, int padded, int size) {
    int count = cells;
    while (count > 0 && nearest_source(count - 1, padded, cells) >= size) --count;
    return count;
  }

  __device__ static float wave(int i, int count, int c, int width) {
    const float period = powf(10000.0F, static_cast<float>(c - c % 2) / static_cast<float>(width));
    const float turn = static_cast<float>(i + 1) / (static_cast<float>(count) + 1e-6F);
    const float angle = turn * (2 * std::numbers::pi_v<float>) / period;
    return c % 2 == 0 ? sinf(angle) : cosf(angle);
  }

  Maps features;
  int padded_height;
  int padded_width;
  const int32_t* sizes;
  Data row_table;
  Data column_table;
  Data tokens;
  Data positions;
  int32_t* counts;
};

}  // namespace

void enqueue(const ImageTokens& /*op*/, const Operands& io, Stream& stream) {
  const std::vector<TensorView>& in = io.inputs;
  const bool learned = in.size() > 3;
  for_each(stream, io.outputs[0].type.elements(),
           TokenOne{in[0], narrow(in[1].dim(2)), narrow(in[1].dim(3)), in[2].as<int32_t>(),
                    learned ? Data(in[3]) : Data(), learned ? Data(in[4]) : Data(), io.outputs[0],
                    io.outputs[1], io.outputs[2].as<int32_t>()});
}

}  // namespace boxcar::cuda
