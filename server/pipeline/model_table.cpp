#include "server/pipeline/model_table.h"

#include <algorithm>
#include <utility>

namespace boxcar {

ModelHandle ModelTable::put(ModelHandle model) {
  const auto old = std::ranges::find(models_, model->name, &Model::name);
  if (old != models_.end()) return std::exchange(*old, std::move(model));
  models_.push_back(std::move(model));
  return nullptr;
}

ModelHandle ModelTable::remove(std::string_view name) {
  const auto found = std::ranges::find(models_, name, &Model::name);
  if (found == models_.end()) return nullptr;
  ModelHandle model = *found;
  models_.erase(found);
  return model;
}

ModelHandle ModelTable::find(std::string_view name) const {
  if (name.empty() && models_.size() == 1) return models_.front();
  const auto found = std::ranges::find(models_, name, &Model::name);
  if (found != models_.end()) return *found;
  if (models_.empty()) {
    fail(Code::kNotFound, "the server has no model; its log and its repository's index say why");
  }
  std::vector<std::string> names;
  names.reserve(models_.size());
  for (const ModelHandle& model : models_) names.push_back(quote(model->name));
  require(!name.empty(), "several models are loaded, so name one of ", join_some(names));
  fail(Code::kNotFound, "no model is named ", quote(name), "; the server has ", join_some(names));
}

ModelHandle ModelTable::find(std::string_view name, std::string_view version) const {
  ModelHandle model = find(name);
  if (!version.empty() && version != std::to_string(model->version)) {
    fail(Code::kNotFound, "the server has version ", model->version, " of ", quote(model->name),
         ", and not ", quote(version), "; name no version to get the one that it has");
  }
  return model;
}

size_t ModelTable::host_bytes() const {
  size_t bytes = 0;
  for (const ModelHandle& model : models_) bytes += model->host_bytes();
  return bytes;
}

}  // namespace boxcar
