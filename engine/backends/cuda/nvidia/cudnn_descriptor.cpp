#include "engine/backends/cuda/nvidia/cudnn_descriptor.h"

#include "engine/base/error.h"

namespace boxcar::cuda {
namespace {

cudnnDataType_t type_of(Precision precision) {
  if (precision == Precision::kF32) return CUDNN_DATA_FLOAT;
  return precision == Precision::kF16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
}

/// What passes from one operation to the next is virtual, and float32.
Descriptor tensor(int64_t id, const Convolution::Axes& axes, Precision precision) {
  const bool is_virtual = id >= kFirstVirtualId;
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
           is_virtual ? CUDNN_DATA_FLOAT : type_of(precision))
      .set_all(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, axes.extents)
      .set_all(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, axes.strides)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, int64_t{kLibraryAlignment})
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual)
      .finalize();
}

Descriptor convolution(const Convolution& problem, const Descriptor& result) {
  const auto both = [](int64_t value) { return std::array{value, value}; };
  const Descriptor window =
      Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
          .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
          .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
               CUDNN_CROSS_CORRELATION)
          .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t{2})
          .set_all(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, both(problem.pad))
          .set_all(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, both(problem.pad))
          .set_all(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, both(problem.stride))
          .set_all(CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, both(problem.dilation))
          .finalize();
  return Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
           {tensor(kInputId, problem.input, problem.precision)})
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
           {tensor(kWeightsId, problem.weights, problem.precision)})
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, {result})
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, {window})
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
      .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 0.0F)
      .finalize();
}

/// x + term, or with no term, ReLU.
Descriptor pointwise(const Descriptor& x, const Descriptor* term, const Descriptor& y) {
  const Descriptor function =
      Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
          .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE,
               term != nullptr ? CUDNN_POINTWISE_ADD : CUDNN_POINTWISE_RELU_FWD)
          .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
          .finalize();
  Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, {function})
      .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, {x})
      .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, {y})
      .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, CUDNN_TYPE_FLOAT, 1.0F)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, CUDNN_TYPE_FLOAT, 1.0F);
  if (term != nullptr) operation.set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, {*term});
  return operation.finalize();
}

}  // namespace

void check_cudnn(cudnnStatus_t status, const char* doing) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  check_cudnn_memory(status);
  fail(Code::kInternal, "cuDNN failed while ", doing, ": ", cudnnGetErrorString(status), ' ',
       last_cudnn_error());
}

void check_cudnn_memory(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED)
    check(cudaErrorMemoryAllocation, "convolving");
}

std::string last_cudnn_error() {
  std::array<char, 512> reason{};
  cudnnGetLastErrorString(reason.data(), reason.size());
  return quote(reason.data(), reason.size());
}

Descriptor::State::~State() {
  if (handle != nullptr) cudnnBackendDestroyDescriptor(handle);
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) : state_(std::make_shared<State>()) {
  check_cudnn(cudnnBackendCreateDescriptor(type, &state_->handle), "making a descriptor");
}

Descriptor& Descriptor::set(cudnnBackendAttributeName_t name,
                            const std::vector<Descriptor>& others) {
  std::vector<cudnnBackendDescriptor_t> handles;
  for (const Descriptor& other : others) {
    keep(other);
    handles.push_back(other.get());
  }
  return set_all(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles);
}

Descriptor& Descriptor::keep(const Descriptor& other) {
  state_->kept.push_back(other);
  return *this;
}

bool Descriptor::try_to_finalize() const {
  const cudnnStatus_t status = cudnnBackendFinalize(get());
  check_cudnn_memory(status);
  return status == CUDNN_STATUS_SUCCESS;
}

Descriptor& Descriptor::finalize() {
  check_cudnn(cudnnBackendFinalize(get()), "describing a convolution");
  return *this;
}

int64_t Descriptor::read(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                         int64_t most, void* into) const {
  int64_t count = 0;
  check_cudnn(cudnnBackendGetAttribute(get(), name, type, most, &count, into), "reading a plan");
  return std::min(count, most);
}

// In the order that cuDNN's precompiled engines match: residual, bias, activation.
std::vector<Descriptor> describe_operations(const Convolution& problem) {
  const auto [residual, bias, relu] = problem.epilogue;
  int64_t left = int64_t{residual} + int64_t{bias} + int64_t{relu};
  const auto next_result = [&] {
    const int64_t id = left == 0 ? kResultId : kFirstVirtualId + left;
    --left;
    return tensor(id, problem.result, problem.precision);
  };
  Descriptor last = next_result();
  std::vector<Descriptor> operations = {convolution(problem, last)};
  const auto then = [&](const Descriptor* term) {
    const Descriptor result = next_result();
    operations.push_back(pointwise(last, term, result));
    last = result;
  };
  const auto add = [&](TensorId id, const Convolution::Axes& axes) {
    const Descriptor term = tensor(id, axes, problem.precision);
    then(&term);
  };
  const int64_t filters = problem.result.extents[1];
  if (residual) add(kResidualId, problem.result);
  if (bias) add(kBiasId, {{1, filters, 1, 1}, {filters, 1, filters, filters}});
  if (relu) then(nullptr);
  return operations;
}

}  // namespace boxcar::cuda
