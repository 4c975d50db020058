#pragma once

#include <cudnn.h>

#include <memory>
#include <span>
#include <vector>

#include "engine/backends/cuda/runtime/libraries.h"

namespace boxcar::cuda {

void check_cudnn(cudnnStatus_t status, const char* doing);
/// Fails only if the status is for want of memory.
void check_cudnn_memory(cudnnStatus_t status);
/// The calling thread's, quoted.
std::string last_cudnn_error();

/// An object of cuDNN's graph API. It keeps those that it refers to alive.
class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type);

  cudnnBackendDescriptor_t get() const { return state_->handle; }

  template <class T>
  Descriptor& set_all(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                      const T& values) {
    check_cudnn(cudnnBackendSetAttribute(get(), name, type, std::ssize(values),
                                         static_cast<const void*>(std::data(values))),
                "describing a convolution");
    return *this;
  }
  template <class T>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, T value) {
    return set_all(name, type, std::array{value});
  }
  Descriptor& set(cudnnBackendAttributeName_t name, const std::vector<Descriptor>& others);
  Descriptor& keep(const Descriptor& other);

  /// What cuDNN cannot do, it refuses with statuses of every kind.
  bool try_to_finalize() const;
  Descriptor& finalize();

  /// Returns how many elements it wrote.
  int64_t read(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t most,
               void* into) const;

 private:
  struct State {
    ~State();

    cudnnBackendDescriptor_t handle = nullptr;
    std::vector<Descriptor> kept;
  };
  std::shared_ptr<State> state_;
};

/// The ids of a convolution's tensors.
enum TensorId : int64_t {
  kInputId = 1,
  kWeightsId,
  kResidualId,
  kBiasId,
  kResultId,
  kFirstVirtualId
};

/// The convolution, and an operation for each part of its epilogue. It needs no GPU.
std::vector<Descriptor> describe_operations(const Convolution& problem);

}  // namespace boxcar::cuda
