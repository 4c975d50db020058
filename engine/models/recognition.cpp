#include "engine/models/recognition.h"

#include <set>
#include <utility>

#include "engine/models/architecture.h"
#include "engine/models/other_models.h"
#include "engine/models/spare_weights.h"

namespace boxcar {
namespace {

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

/// The value of `weights_key` that chooses the model under a prefix.
std::string key_of(const std::string& prefix) { return quote(prefix.substr(0, prefix.size() - 1)); }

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
       "; choose one, as with --set weights_key=", key_of(*prefixes.begin()));
}

struct Signature {
  Family family;
  std::vector<std::string> modules;  ///< Any one of these gives it away.
  std::string (*weight_name)(std::string);
};

}  // namespace

// These wrappers can be around any submodule, not only the whole model.
std::string unwrapped(std::string name) {
  name.insert(0, ".");
  for (size_t length = 0; length != name.size();) {
    length = name.size();
    name = replaced(replaced(std::move(name), "._orig_mod.", "."), ".module.", ".");
  }
  return name.substr(1);
}

Family recognise(Weights& weights, std::vector<std::string>& warnings) {
  refuse_adapters(weights);
  const std::vector<Signature> signatures = {
      {Family::kFasterRcnn, {"rpn.head"}, faster_rcnn_weight_name},
      {Family::kDetectron2, {"proposal_generator.rpn_head"}, [](std::string name) { return name; }},
      {Family::kDetr,
       {"class_labels_classifier", "model.query_position_embeddings"},
       detr_weight_name},
  };
  weights.rename(unwrapped);
  for (const Signature& signature : signatures) {
    const std::set<std::string> prefixes = prefixes_of(weights, signature.modules);
    if (prefixes.empty()) continue;
    const std::string prefix = choose(prefixes);
    for (const std::string& other : prefixes) {
      if (other == prefix) continue;
      weights.discard(other);
      warnings.push_back(cat("using the plain weights, not those under ", quote(other),
                             "; for those, use --set weights_key=", key_of(other)));
    }
    weights.rename([&](const std::string& name) {
      // No builder asks for a name that starts with a dot.
      return name.starts_with(prefix) ? signature.weight_name(name.substr(prefix.size()))
                                      : "." + name;
    });
    return signature.family;
  }
  refuse_other_model(weights.names());
}

}  // namespace boxcar
