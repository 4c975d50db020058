#include "engine/formats/pytorch/find_weights.h"

#include <algorithm>
#include <set>
#include <unordered_set>
#include <utility>

#include "engine/base/error.h"
#include "engine/formats/pytorch/pickled_tensor.h"

namespace boxcar {
namespace {

constexpr int kMaxDepth = 8;
// A stray loss or a criterion's weights are no rival to a model.
constexpr size_t kRivalRatio = 4;

/// A state dict or a module, somewhere in the file.
struct Candidate {
  std::string path;
  std::vector<NamedObject> tensors;
  const Pickled* detector = nullptr;
  const Pickled* wrapper = nullptr;  ///< The outermost module around the detector.

  /// The path without what DataParallel and torch.compile add.
  std::string_view key_path() const {
    std::string_view rest = path;
    while (last_part(rest) == "module" || last_part(rest) == "_orig_mod") {
      rest.remove_suffix(std::min(rest.size(), last_part(rest).size() + 1));
    }
    return rest;
  }
  bool has_usual_key() const {
    const std::string_view key = last_part(key_path());
    return key == "model" || key == "state_dict" || key == "model_state_dict";
  }
  long depth() const {
    const std::string_view keys = key_path();
    return std::count(keys.begin(), keys.end(), '.');
  }
  std::string where() const { return path.empty() ? "the top level" : quote(path); }
};

class Search {
 public:
  std::vector<Candidate> candidates;

  void visit(const Pickled& object, const std::string& path, int depth) {
    if (depth > kMaxDepth || !may_hold_weights(object) || !seen_.insert(&object).second) return;
    if (is_module(object)) return visit_module(object, path);
    if (!object["param_groups"].is_none()) return;  // An optimizer.

    Candidate own{path};
    for (size_t i = 0; i < object.entries(); ++i) {
      const Pickled& key = object.key(i);
      const Pickled& value = object.value(i);
      if (is_tensor(value)) {
        if (key.is_string()) own.tensors.push_back({budget_.step("", key.text), &value});
      } else {
        descend(value, path, key.is_int() ? std::to_string(key.integer) : name_of(key), depth);
      }
    }
    add(std::move(own));
    for (size_t i = 0; !object.keyed && i < object.items.size(); ++i) {
      descend(object.item(i), path, std::to_string(i), depth);
    }
    visit(object.attributes(), path, depth + 1);
  }

 private:
  void add(Candidate candidate) {
    if (!candidate.tensors.empty()) candidates.push_back(std::move(candidate));
  }

  static std::string name_of(const Pickled& key) { return key.text.substr(0, 100); }

  /// Spares the budget long histories of plain numbers.
  static bool may_hold_weights(const Pickled& object) {
    return (!object.items.empty() || object.state != nullptr) && !is_tensor(object);
  }

  void descend(const Pickled& child, const std::string& path, const std::string& key, int depth) {
    if (may_hold_weights(child)) visit(child, path.empty() ? key : path + '.' + key, depth + 1);
  }

  void visit_module(const Pickled& root, const std::string& path) {
    const size_t before = candidates.size();
    for (const NamedObject& module : named_modules(root, budget_)) {
      if (is_faster_rcnn(*module.object) || is_detr(*module.object)) {
        add({budget_.step(path, module.name), state_dict(*module.object, budget_), module.object,
             &root});
      }
    }
    if (candidates.size() == before) add({path, state_dict(root, budget_)});
  }

  std::unordered_set<const Pickled*> seen_;
  WalkBudget budget_;
};

std::string list_places(const std::vector<const Candidate*>& candidates) {
  std::vector<std::string> places;
  places.reserve(candidates.size());
  for (const Candidate* candidate : candidates) places.push_back(candidate->where());
  return join_some(places);
}

/// The outermost of those under a usual key, or else all that are not dwarfed by another.
std::vector<const Candidate*> shortlist(const std::vector<Candidate>& candidates) {
  size_t largest = 0;
  for (const Candidate& one : candidates) largest = std::max(largest, one.tensors.size());
  const auto is_dwarfed = [&](const Candidate& candidate) {
    return candidate.tensors.size() * kRivalRatio <= largest;
  };
  std::vector<const Candidate*> best;
  for (const Candidate& candidate : candidates) {
    // Further in, a usual key can belong to something else, as in criterion.state_dict.
    if (!candidate.has_usual_key() || (candidate.depth() > 0 && is_dwarfed(candidate))) continue;
    if (!best.empty() && candidate.depth() < best[0]->depth()) best.clear();
    if (best.empty() || candidate.depth() == best[0]->depth()) best.push_back(&candidate);
  }
  if (!best.empty()) return best;
  for (const Candidate& candidate : candidates) {
    if (!is_dwarfed(candidate)) best.push_back(&candidate);
  }
  return best;
}

/// A pickle holds no code, so a class of the user's own is taken for the stock one.
void warn_of_own_classes(const Candidate& model, std::vector<std::string>& warnings) {
  WalkBudget budget;
  std::vector<NamedObject> modules = named_modules(*model.detector, budget);
  modules.push_back({"", model.wrapper});
  std::set<std::string> own;
  for (const NamedObject& module : modules) {
    const std::string_view path = module.object->class_path();
    const std::string_view package = path.substr(0, path.find('.'));
    if (package != "torch" && package != "torchvision" && package != "transformers" &&
        package != "timm") {
      own.insert(quote(path));
    }
  }
  if (own.empty()) return;
  warnings.push_back(cat("the pickled model uses ", join_some({own.begin(), own.end()}),
                         ", whose code is not in the file; it runs as the stock model would"));
}

}  // namespace

FoundWeights find_weights(const Pickled& root) {
  Search search;
  search.visit(root, "", 0);
  require(!search.candidates.empty(),
          "it holds no model weights; save them with torch.save(model.state_dict(), PATH)");

  std::vector<const Candidate*> best = shortlist(search.candidates);
  const Candidate* model = best[0];
  // {"model": Model(), "state_dict": ...} is loaded by putting the second into the first.
  if (best.size() == 2 && (best[0]->detector == nullptr) != (best[1]->detector == nullptr) &&
      best[0]->has_usual_key()) {
    model = best[0]->detector != nullptr ? best[0] : best[1];
    std::erase(best, model);
  }
  require(best.size() == 1, "it holds several sets of weights, under ", list_places(best),
          "; save the one to serve on its own",
          best[0]->has_usual_key() ? "" : ", or under the key 'model'");

  const Candidate& chosen = *best[0];
  FoundWeights found{chosen.tensors, model->detector,
                     chosen.path.empty() && chosen.tensors.size() == root.entries()};
  std::vector<const Candidate*> rivals;
  for (const Candidate& other : search.candidates) {
    const bool comparable = other.tensors.size() * kRivalRatio > chosen.tensors.size();
    if (comparable && &other != &chosen && &other != model) rivals.push_back(&other);
  }
  if (!rivals.empty()) {
    found.warnings.push_back(
        cat("using the weights under ", chosen.where(), ", not those under ", list_places(rivals)));
  }
  if (model->detector != nullptr) warn_of_own_classes(*model, found.warnings);
  return found;
}

}  // namespace boxcar
