#include "engine/backends/queue.h"

namespace boxcar {

std::vector<Tensor> Queue::download_all(std::span<const TensorView> sources) {
  std::vector<Tensor> copies;
  copies.reserve(sources.size());
  for (const TensorView& source : sources) {
    copy_elements(source, copies.emplace_back(TensorType{source.type.dtype, source.shape()}));
  }
  return copies;
}

}  // namespace boxcar
