#include "engine/models/checkpoint/recognition.h"

#include <algorithm>
#include <set>
#include <utility>

#include "engine/formats/pytorch/modules.h"
#include "engine/models/checkpoint/other_models.h"
#include "engine/models/checkpoint/spare_weights.h"

namespace boxcar {
namespace {

/// What stands before any of `modules` in the weights' names.
std::set<std::string> prefixes_of(const std::vector<std::string>& names,
                                  const std::vector<std::string>& modules) {
  std::set<std::string> prefixes;
  for (const std::string& name : names) {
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

const Family* find_family(std::vector<std::string> names, const Settings& settings) {
  for (std::string& name : names) name = unwrapped(std::move(name));
  const auto found = std::ranges::find_if(families(), [&](const Family& family) {
    if (!family.described_by.empty()) return settings.find(family.described_by) != nullptr;
    return !prefixes_of(names, family.evidence).empty() &&
           prefixes_of(names, family.counter_evidence).empty();
  });
  return found == families().end() ? nullptr : &*found;
}

const Family* find_pickled_family(const Pickled& module) {
  const auto has = [&](const std::string& name) { return is_module(submodule(module, name)); };
  const auto found = std::ranges::find_if(families(), [&](const Family& family) {
    if (family.is_pickled_model != nullptr) return family.is_pickled_model(module);
    const bool fits = family.pickled_modules.empty()
                          ? std::ranges::any_of(family.evidence, has)
                          : std::ranges::all_of(family.pickled_modules, has);
    return fits && std::ranges::none_of(family.counter_evidence, has);
  });
  return found == families().end() ? nullptr : &*found;
}

const Family& recognise(Weights& weights, const Settings& settings,
                        std::vector<std::string>& warnings) {
  refuse_adapters(weights);
  weights.rename(unwrapped);
  const Family* family = find_family(weights.names(), settings);
  if (family == nullptr) refuse_other_model(weights.names());
  if (!family->described_by.empty()) return *family;

  const std::set<std::string> prefixes = prefixes_of(weights.names(), family->evidence);
  const std::string prefix = choose(prefixes);
  for (const std::string& other : prefixes) {
    if (other == prefix) continue;
    weights.discard(other);
    warnings.push_back(cat("using the plain weights, not those under ", quote(other),
                           "; for those, use --set weights_key=", key_of(other)));
  }
  weights.rename([&](const std::string& name) {
    // No builder asks for a name that starts with a dot.
    return name.starts_with(prefix) ? family->weight_name(name.substr(prefix.size())) : "." + name;
  });
  return *family;
}

}  // namespace boxcar
