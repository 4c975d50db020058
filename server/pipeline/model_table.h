#pragma once

#include <string_view>
#include <vector>

#include "server/pipeline/model.h"

namespace boxcar {

/// The models that take requests, one version of each, in the order they first came. Not
/// thread-safe.
class ModelTable {
 public:
  /// These return the model that has left the table, or null.
  ModelHandle put(ModelHandle model);
  ModelHandle remove(std::string_view name);

  /// The name may be empty if there is only one. An empty version is whichever is there.
  ModelHandle find(std::string_view name, std::string_view version) const;

  const std::vector<ModelHandle>& all() const { return models_; }
  size_t host_bytes() const;

 private:
  ModelHandle find(std::string_view name) const;

  std::vector<ModelHandle> models_;
};

}  // namespace boxcar
