#include "engine/backends/cuda/nvidia/cudnn_engines.h"

#include <algorithm>

namespace boxcar::cuda {
namespace {

template <class Note, size_t kCount>
std::vector<Note> notes_of(const Descriptor& engine, cudnnBackendAttributeName_t name,
                           cudnnBackendAttributeType_t type) {
  std::vector<Note> notes(kCount);
  notes.resize(engine.read(name, type, kCount, notes.data()));
  return notes;
}

Descriptor engine_of(const Descriptor& config) {
  Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  cudnnBackendDescriptor_t handle = engine.keep(config).get();
  config.read(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
              static_cast<void*>(&handle));
  return engine;
}

std::vector<cudnnBackendNumericalNote_t> numerical_notes(const Descriptor& engine) {
  return notes_of<cudnnBackendNumericalNote_t, 4 * CUDNN_NUMERICAL_NOTE_TYPE_COUNT>(
      engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE);
}

bool is_fit(const Descriptor& engine, Precision precision) {
  const auto numerical = numerical_notes(engine);
  const auto behaviour = notes_of<cudnnBackendBehaviorNote_t, 4 * CUDNN_BEHAVIOR_NOTE_TYPE_COUNT>(
      engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE);
  const auto is_unwanted = [&](cudnnBackendNumericalNote_t note) {
    // On float32, the tensor cores mean TF32.
    return (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && precision == Precision::kF32) ||
           note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
           note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION ||
           note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC;
  };
  // One that builds its kernel first takes seconds for each shape.
  return std::ranges::none_of(numerical, is_unwanted) &&
         std::ranges::count(behaviour, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0;
}

}  // namespace

bool uses_tensor_cores(const Descriptor& config) {
  return std::ranges::count(numerical_notes(engine_of(config)), CUDNN_NUMERICAL_NOTE_TENSOR_CORE) >
         0;
}

std::vector<Descriptor> fit_configs(const Descriptor& heuristic, Precision precision) {
  int64_t count = 0;
  const bool answers = heuristic.try_to_finalize() &&
                       cudnnBackendGetAttribute(heuristic.get(), CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                                CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, &count,
                                                nullptr) == CUDNN_STATUS_SUCCESS;
  if (!answers || count == 0) return {};

  std::vector<Descriptor> configs;
  std::vector<cudnnBackendDescriptor_t> handles;
  handles.reserve(count);
  for (int64_t i = 0; i < count; ++i) {
    handles.push_back(
        configs.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).keep(heuristic).get());
  }
  count = heuristic.read(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, count,
                         static_cast<void*>(handles.data()));
  configs.erase(configs.begin() + count, configs.end());
  std::erase_if(configs,
                [&](const Descriptor& config) { return !is_fit(engine_of(config), precision); });
  std::stable_partition(configs.begin(), configs.end(), uses_tensor_cores);
  return configs;
}

}  // namespace boxcar::cuda
