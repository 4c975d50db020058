#include "engine/models/recognition.h"

#include <set>
#include <utility>

#include "engine/models/architecture.h"

namespace boxcar {
namespace {

/// These wrappers can be around any submodule, not only the whole model.
std::string unwrapped(std::string name) {
  name.insert(0, ".");
  for (size_t length = 0; length != name.size();) {
    length = name.size();
    name = replaced(replaced(std::move(name), "._orig_mod.", "."), ".module.", ".");
  }
  return name.substr(1);
}

/// What stands before any of `modules` in the weights' names.
std::set<std::string> prefixes_of(const Weights& weights, const std::vector<std::string>& modules) {
  std::set<std::string> prefixes;
  for (const std::string& name : weights.names()) {
    for (const std::string& module : modules) {
      const size_t at = ("." + name).find("." + module + ".");
      if (at != std::string::npos) prefixes.insert(name.substr(0, at));
    }
  }
  return prefixes;
}

/// Where there are several models, as with a moving average beside the trained one, the plain one.
std::string choose(const std::set<std::string>& prefixes) {
  if (prefixes.size() == 1) return *prefixes.begin();
  for (const char* plain : {"", "model."}) {
    if (prefixes.contains(plain)) return plain;
  }
  std::vector<std::string> names;
  names.reserve(prefixes.size());
  for (const std::string& prefix : prefixes) names.push_back(quote(prefix));
  fail(Code::kInvalidArgument, "the weights hold several models, under ", join_some(names),
       "; save the state_dict() of the one to serve");
}

}  // namespace

Family recognise(Weights& weights) {
  weights.rename(unwrapped);
  const auto rcnn = prefixes_of(weights, {"rpn.head"});
  const auto detr =
      prefixes_of(weights, {"class_labels_classifier", "model.query_position_embeddings"});
  if (rcnn.empty() && detr.empty()) {
    std::vector<std::string> names;
    for (const std::string& name : weights.names()) names.push_back(quote(name));
    fail(Code::kUnsupported,
         "these are not the weights of a torchvision Faster R-CNN or a transformers DETR, the "
         "architectures supported; the file has ",
         names.empty() ? "no tensors" : join_some(names, 4));
  }
  const std::string prefix = choose(rcnn.empty() ? detr : rcnn);
  const auto name_in_family = rcnn.empty() ? detr_weight_name : faster_rcnn_weight_name;
  weights.rename([&](const std::string& name) {
    // No builder asks for a name that starts with a dot.
    return name.starts_with(prefix) ? name_in_family(name.substr(prefix.size())) : "." + name;
  });
  return rcnn.empty() ? Family::kDetr : Family::kFasterRcnn;
}

}  // namespace boxcar
