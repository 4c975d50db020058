// Without a GPU, the real cuDNN still checks descriptions and chooses engines.

#include "engine/backends/cuda/nvidia/cudnn_engines.h"
#include "tests/support/errors.h"

namespace boxcar::cuda {

// This program has none of our kernels.
int capability_of_code() { return 0; }

namespace {

Convolution::Axes channels_last(int64_t n, int64_t c, int64_t h, int64_t w) {
  return {{n, c, h, w}, {h * w * c, 1, w * c, c}};
}

Convolution strided(Precision precision, int64_t groups) {
  return {precision,
          channels_last(2, 32, 25, 34),
          channels_last(64, 32 / groups, 3, 3),
          channels_last(2, 64, 13, 17),
          1,
          2};
}

TEST(Cudnn, TakesEveryDescriptionOfAConvolution) {
  for (const Precision precision : {Precision::kF32, Precision::kF16, Precision::kBF16}) {
    for (const int64_t groups : {1, 4}) {
      Convolution problem = strided(precision, groups);
      for (const auto& [epilogue, operations] : {std::pair(Epilogue{}, 1U),
                                                 {{false, true, false}, 2},
                                                 {{false, true, true}, 3},
                                                 {{true, true, true}, 4}}) {
        problem.epilogue = epilogue;
        EXPECT_EQ(describe_operations(problem).size(), operations);
      }
    }
  }
}

TEST(Cudnn, RefusesAResultOfTheWrongShape) {
  Convolution problem = strided(Precision::kF32, 1);
  problem.pad = 0;
  EXPECT_THAT([&] { describe_operations(problem); }, FailsWith("CUDNN_STATUS_BAD_PARAM"));
}

#if CUDNN_VERSION >= 91900

/// In the form that cuDNN writes a device's properties in.
Descriptor imagined_gpu(int capability, int shared_kibibytes) {
  const std::string json =
      cat(R"({"deviceVer":)", 10 * capability, R"(,"maxSharedMemoryPerBlockOptin":)",
          shared_kibibytes * 1024,
          R"(,"multiProcessorCount":108,"warpSize":32,"maxSharedMemoryPerBlock":49152,)"
          R"("reservedSharedMemoryPerBlock":0,"maxRegistersPerSM":65536,"maxCtasPerSM":16,)"
          R"("maxThreadsPerBlock":1024,"maxThreadsPerSM":1024,"regsPerBlock":65536,)"
          R"("totalGlobalMem":16000000000,"smClockRateKHz":1500000,"l2CacheSize":4194304,)"
          R"("maxBlockSize":[1024,1024,64],"memClockRateKHz":2000000,)"
          R"("maxGridSize":[2147483647,65535,65535],"supportCoopLaunch":1,"pciDeviceId":0,)"
          R"("isTccDriver":0,"cudaDeviceId":0,"driverVer":13000,"deviceName":"imagined"})");
  return Descriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
      .set_all(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, json)
      .finalize();
}

std::vector<Descriptor> configs_for(const Convolution& problem, const Descriptor& gpu) {
  const Descriptor graph = Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
                               .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, describe_operations(problem))
                               .finalize();
  return fit_configs(Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                         .set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {graph})
                         .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, CUDNN_HEUR_MODE_A)
                         .set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, {gpu}),
                     problem.precision);
}

/// The forms that a ResNet and its pyramid give to cuDNN.
std::vector<Convolution> layers_in(Precision precision) {
  const Convolution::Axes map = channels_last(1, 256, 100, 136);
  const Convolution::Axes half = channels_last(1, 256, 50, 68);
  const Convolution::Axes three = channels_last(256, 256, 3, 3);
  return {{precision, map, three, map, 1, 1, 1, {.bias = true, .relu = true}},
          {precision, map, three, half, 1, 2, 1, {.bias = true, .relu = true}},
          {precision, map, three, map, 1, 1, 1, {.bias = true}},
          {precision, map, three, map, 1, 1, 1, {true, true, true}},
          {precision, map, channels_last(256, 256, 1, 1), half, 0, 2, 1, {.bias = true}},
          {precision, map, channels_last(256, 256, 1, 1), half, 0, 2, 1, {true, true, true}}};
}

// The T4, A100, A10, L4, H100, B200 and RTX 5090.
constexpr std::array<std::pair<int, int>, 7> kGpus = {
    {{75, 64}, {80, 163}, {86, 99}, {89, 99}, {90, 227}, {100, 227}, {120, 99}}};

TEST(Cudnn, EachFusionThatWeAskForHasAnEngineOnTheTensorCores) {
  for (const auto& [capability, shared] : kGpus) {
    for (const Precision precision : {Precision::kF16, Precision::kBF16}) {
      if (precision == Precision::kBF16 && capability < 80) continue;
      int index = 0;
      for (const Convolution& layer : layers_in(precision)) {
        const std::vector<Descriptor> configs =
            configs_for(layer, imagined_gpu(capability, shared));
        EXPECT_TRUE(!configs.empty() && uses_tensor_cores(configs[0]))
            << "sm_" << capability << ' ' << to_string(precision) << ", layer " << index << " has "
            << configs.size();
        ++index;
      }
    }
  }
}

TEST(Cudnn, Float32NeverGetsTheTensorCores) {
  for (const auto& [capability, shared] : kGpus) {
    Convolution layer = layers_in(Precision::kF32)[0];
    layer.epilogue = {};
    const std::vector<Descriptor> configs = configs_for(layer, imagined_gpu(capability, shared));
    EXPECT_FALSE(configs.empty()) << "sm_" << capability;
    EXPECT_TRUE(std::ranges::none_of(configs, uses_tensor_cores)) << "sm_" << capability;
  }
}

#endif

}  // namespace
}  // namespace boxcar::cuda
