#include "preprocessing/cuda/prepare.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "engine/base/error.h"
#include "preprocessing/cuda/pass.h"
#include "preprocessing/recipe/filter.h"

namespace boxcar::cuda {
namespace {

/// A Pass::Axis, as places in a table of words.
struct AxisEntry {
  Pass::Axis axis;
  size_t first = 0;
  size_t weights = 0;

  Pass::Axis at(const int32_t* table) const {
    return {table + first, table + weights, axis.taps, axis.stride, axis.shift};
  }
};

struct PlannedPass {
  Pass pass;
  AxisEntry across;
  AxisEntry down;
};

/// Cuts a recipe into passes, and gathers their filters.
class Passes {
 public:
  explicit Passes(const Recipe& recipe) : size_(recipe.original) {
    for (const RecipeStep& step : recipe.steps) {
      if (const auto* resize = std::get_if<Resize>(&step.operation)) {
        add_resize(*resize, step);
      } else if (const auto* window = std::get_if<Cutout>(&step.operation)) {
        add_window(*window, step.size);
      } else {
        add_pointwise(step);
      }
      size_ = all.back().pass.size = step.size;
      bytes_ = all.back().pass.output.bytes = step.dtype == DType::kU8;
    }
  }

  std::vector<PlannedPass> all;
  std::vector<int32_t> table;

 private:
  template <class Weight>
  AxisEntry enter(const Filter<Weight>& filter) {
    const AxisEntry entry{{.taps = filter.taps, .stride = filter.stride, .shift = filter.shift},
                          table.size(),
                          table.size() + filter.first.size()};
    table.insert(table.end(), filter.first.begin(), filter.first.end());
    for (const Weight weight : filter.weights) {
      if constexpr (std::is_integral_v<Weight>) {
        table.push_back(weight);
      } else {
        table.push_back(std::bit_cast<int32_t>(weight));
      }
    }
    return entry;
  }

  template <class Weight>
  void add(Pass::Source source, const Filter<Weight>& across, const Filter<Weight>& down) {
    all.push_back({{.source = source}, enter(across), enter(down)});
  }

  void add_resize(Resize resize, const RecipeStep& step) {
    const Size to = step.size;
    const auto with = [&](Pass::Source source, auto make) {
      add(source, make(resize, size_.width, to.width), make(resize, size_.height, to.height));
    };
    if (step.dtype == DType::kF32) return with(Pass::Source::kFloats, float_filter);
    if (resize.arithmetic == ByteArithmetic::kTorch)
      return with(Pass::Source::kFixedPoint, fixed_point_filter);
    if (resize.arithmetic == ByteArithmetic::kPillow)
      return with(Pass::Source::kFixedPoint, pillow_filter);
    add(Pass::Source::kOpenCv, opencv_filter(Axis::kAcross, size_.width, to.width),
        opencv_filter(Axis::kDown, size_.height, to.height));
  }

  void add_window(const Cutout& window, Size to) {
    add<float>(Pass::Source::kWindow,
               {.first = window_sources(window.mode, window.left, size_.width, to.width)},
               {.first = window_sources(window.mode, window.top, size_.height, to.height)});
    for (size_t c = 0; c < 3; ++c)
      all.back().pass.fill[c] = bytes_ ? std::trunc(window.fill[c]) : window.fill[c];
  }

  void add_pointwise(const RecipeStep& step) {
    if (all.empty() || all.back().pass.step_count == Pass::kMostSteps) add_window({}, size_);
    using Kind = Pass::Pointwise::Kind;
    Pass& pass = all.back().pass;
    Pass::Pointwise& next = pass.steps[pass.step_count++];
    if (const auto* normalize = std::get_if<Normalize>(&step.operation)) {
      next = {Kind::kNormalize, false, normalize->mean, normalize->deviation};
    } else if (const auto* convert = std::get_if<Convert>(&step.operation)) {
      next.factor.fill(convert->scale);
    } else {
      next.kind =
          std::holds_alternative<Grayscale>(step.operation) ? Kind::kGrayscale : Kind::kSwap;
    }
    next.gives_bytes = step.dtype == DType::kU8;
  }

  // Of the result so far.
  Size size_;
  bool bytes_ = true;
};

}  // namespace

void prepare_image(const Recipe& recipe, const Image& image, CudaQueue& queue,
                   const TensorView& input) {
  const Size padded = recipe.padded;
  if (TensorType{input.type.dtype, input.shape(), Layout::kPlain, input.type.precision} !=
          f32({1, 3, padded.height, padded.width}) ||
      image.size() != recipe.original || recipe.steps.empty()) {
    fail(Code::kInternal, "the recipe is not for an image of ", image.size().width, 'x',
         image.size().height, " and ", to_string(input.type));
  }
  Passes passes(recipe);
  const size_t table_bytes = passes.table.size() * sizeof(int32_t);
  const size_t image_bytes = Image::bytes_for(image.size());
  const Buffer uploaded = queue.allocate(table_bytes + image_bytes);
  queue.upload({{DType::kU8, {static_cast<int64_t>(uploaded.size())}}, uploaded.data()},
               [&](const TensorView& host) {
                 std::memcpy(host.data, passes.table.data(), table_bytes);
                 std::memcpy(host.as<std::byte>() + table_bytes, image.data(), image_bytes);
               });

  const auto* table = reinterpret_cast<const int32_t*>(uploaded.data());
  Pass::Pixels pixels{uploaded.data() + table_bytes, true, image.size()};
  Buffer held;  // Owns `pixels` after the first pass.
  for (auto& [pass, across, down] : passes.all) {
    pass.across = across.at(table);
    pass.down = down.at(table);
    pass.input = pixels;
    Buffer result;
    if (&pass == &passes.all.back().pass) {
      const Shape strides = input.type.strides();
      pass.output = {input.data, false, padded, strides[1], strides[3]};
    } else {
      result =
          queue.allocate(Image::bytes_for(pass.size) * (pass.output.bytes ? 1 : sizeof(float)));
      pass.output = {result.data(), pass.output.bytes, pass.size};
    }
    enqueue(pass, queue.stream());
    pixels = pass.output;
    held = result;
  }
}

}  // namespace boxcar::cuda
