#include "preprocessing/cpu/prepare.h"

#include "preprocessing/recipe/recipe_maker.h"
#include "tests/cuda/emulation/emulated_gpu.h"
#include "tests/cuda/emulation/machine.h"
#include "tests/support/errors.h"
#include "tests/support/tensors.h"

namespace boxcar {
namespace {

class PrepareOnGpu : public testing::Test {
 protected:
  Image noise(Size size) {
    Image image(size);
    std::generate_n(image.data(), Image::bytes_for(size), [&] { return random.between(0, 255); });
    return image;
  }
  Size any_size() { return {random.between(1, 70), random.between(1, 70)}; }

  Tensor on_gpu(const Recipe& recipe, const Image& image, Layout layout = Layout::kChannelsLast) {
    const TensorType type{DType::kF32, {1, 3, recipe.padded.height, recipe.padded.width}, layout};
    const Buffer memory = gpu_->backend->allocate(type.bytes());
    const auto queue = gpu_->backend->open_queue(1, lane_);
    gpu_->prepare(recipe, image, *queue, {type, memory.data()});
    return queue->download({type, memory.data()});
  }

  void expect_the_cpus_bits(const Recipe& recipe) {
    const Image image = noise(recipe.original);
    const Tensor expected(f32({1, 3, recipe.padded.height, recipe.padded.width}));
    prepare_image(recipe, image, expected, 0);
    for (const Layout layout : {Layout::kPlain, Layout::kChannelsLast}) {
      EXPECT_TRUE(are_close(on_gpu(recipe, image, layout), expected, 0));
    }
  }

  Random random;

 private:
  std::shared_ptr<const Device> gpu_ = emulated_gpu();
  std::shared_ptr<void> lane_;
};

TEST_F(PrepareOnGpu, EveryFrameworksOwnStepsRoundAsOnTheCpu) {
  using enum InputSpec::Framework;
  for (const InputSpec& spec : {
           InputSpec{.min_size = 48, .max_size = 80},
           InputSpec{.framework = kTransformers, .min_size = 48, .max_size = 80},
           InputSpec{.framework = kDetectron2, .min_size = 48, .max_size = 80, .bgr = true},
           InputSpec{.framework = kLetterbox,
           .fixed_size = Size{64, 64},
           .interpolation = "opencv-linear"},
       }) {
    for (const Size size : {Size{48, 64}, {128, 128}, {200, 131}, {13, 20}, {3, 2}}) {
      SCOPED_TRACE(cat("framework ", static_cast<int>(spec.framework), " at ", size.width, "x",
                       size.height));
      expect_the_cpus_bits(RecipeMaker(spec).make(size));
    }
  }
}

TEST_F(PrepareOnGpu, AnyChainOfStepsRoundsAsOnTheCpu) {
  for (int round = 0; round < 150; ++round) {
    SCOPED_TRACE(round);
    Recipe recipe{any_size()};
    Size size = recipe.original;
    DType dtype = DType::kU8;
    const auto add = [&](const RecipeStep::Operation& operation) {
      recipe.steps.push_back({operation, size, dtype});
    };
    // A long run of pointwise steps takes more than one pass.
    const int least = round % 10 == 0 ? 2 : 0;
    for (int steps = least > 0 ? 20 : random.between(0, 5); steps > 0; --steps) {
      const int kind = random.between(least, 5);
      if (kind == 0) {
        const auto filter = static_cast<Interpolation>(random.between(0, 4));
        size = any_size();
        if (random.between(0, 3) == 0) dtype = DType::kF32;
        add(Resize{filter, filter == Interpolation::kLanczos || round % 2 == 0,
                   round % 3 == 0 ? ByteArithmetic::kPillow : ByteArithmetic::kTorch});
      } else if (kind == 1) {
        const int left = random.between(1 - size.width, size.width - 1);
        const int top = random.between(1 - size.height, size.height - 1);
        add(Cutout{left, top, static_cast<PaddingMode>(random.between(0, 3)), {1.5F, 114, 255}});
      } else if (kind == 2) {
        add(Grayscale{});
      } else if (kind == 3 || dtype == DType::kU8) {
        dtype = dtype == DType::kU8 ? DType::kF32 : DType::kU8;
        add(Convert{dtype == DType::kU8 ? 255.999F : 1 / 255.0F});
      } else if (kind == 4) {
        add(SwapRedAndBlue{});
      } else {
        add(Normalize{{0.1F, 0.2F, 0.3F}, {0.9F, 1.1F, 0.7F}});
      }
    }
    dtype = DType::kF32;
    add(Convert{0.5F});
    recipe.size = size;
    recipe.padded = {size.height + round % 3, size.width + round % 4};
    expect_the_cpus_bits(recipe);
  }
}

TEST_F(PrepareOnGpu, OnlyBytesAndFiltersGoUp) {
  const Image image = noise({120, 160});
  const Recipe recipe = RecipeMaker({.min_size = 200}).make(image.size());
  on_gpu(recipe, image);
  const int64_t before = emulation::machine().uploaded_bytes;
  on_gpu(recipe, image);
  EXPECT_LT(emulation::machine().uploaded_bytes - before, 1.5 * Image::bytes_for(image.size()));
  EXPECT_THAT([&] { on_gpu(recipe, noise({120, 161})); }, FailsWith("not for"));
}

}  // namespace
}  // namespace boxcar
