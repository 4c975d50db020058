#pragma once

#include <cstddef>
#include <string>

#include "engine/formats/pytorch/pickled.h"
#include "engine/formats/stored_tensor.h"

namespace boxcar {

/// Whether it is a tensor or a parameter of any kind, readable or not.
bool is_tensor(const Pickled& object);

struct PickledTensor {
  StoredTensor stored;  ///< Without its name and its storage.
  std::string storage_key;
};

/// Fails for tensors that are not plain arrays: sparse, quantized, on the meta device.
PickledTensor describe_tensor(const Pickled& tensor);

/// Whether it is a persistent id of the form ("storage", class, key, device, count).
bool is_storage(const Pickled& object);
size_t storage_element_size(const Pickled& storage);

}  // namespace boxcar
