#include "engine/models/checkpoint/find_weights.h"

#include <algorithm>
#include <array>
#include <functional>
#include <unordered_set>
#include <utility>

#include "engine/base/error.h"
#include "engine/formats/pytorch/pickled_tensor.h"
#include "engine/models/checkpoint/recognition.h"
#include "engine/models/checkpoint/spare_weights.h"

namespace boxcar {
namespace {

constexpr int kMaxDepth = 8;
// A stray loss or a criterion's weights are no rival to a model.
constexpr size_t kRivalRatio = 4;

/// Classes that only hold a model, or hand it their input and return its output.
constexpr auto kInertWrappers = std::to_array<std::string_view>({
    "argparse.Namespace",
    "timm.utils.model_ema.ModelEma",
    "timm.utils.model_ema.ModelEmaV2",
    "timm.utils.model_ema.ModelEmaV3",
    "torch._dynamo.eval_frame.OptimizedModule",
    "torch.nn.modules.container.ModuleDict",
    "torch.nn.modules.container.ModuleList",
    "torch.nn.modules.container.Sequential",
    "torch.nn.modules.module.Module",
    "torch.nn.parallel.data_parallel.DataParallel",
    "torch.nn.parallel.distributed.DistributedDataParallel",
    "torch.optim.swa_utils.AveragedModel",
    "types.SimpleNamespace",
    "ultralytics.models.yolo.model.YOLO",
});

bool is_detector(const Pickled& module) { return find_pickled_family(module) != nullptr; }

/// A state dict or a module, somewhere in the file.
struct Candidate {
  std::string path;
  std::vector<NamedObject> tensors;
  const Pickled* detector = nullptr;
  std::vector<NamedObject> wrappers;  ///< The objects around the detector, outermost first.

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
  bool is_under(const std::string& key) const {
    return !key.empty() && (path + '.').starts_with(key + '.');
  }
  /// Whether it is the moving average that its framework would take in place of the plain weights.
  bool is_preferred_average() const {
    std::vector<std::string> names;
    names.reserve(tensors.size());
    for (const NamedObject& tensor : tensors) names.push_back(tensor.name);
    const Family* family =
        detector != nullptr ? find_pickled_family(*detector) : find_family(std::move(names));
    return family != nullptr && !family->averaged_key.empty() && key_path() == family->averaged_key;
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
    holders_.push_back({path, &object});
    visit(object.attributes(), path, depth + 1);
    holders_.pop_back();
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

  void visit_module(const Pickled& whole, const std::string& path) {
    // It predicts with its student alone.
    const bool distils = whole.class_path() == "ultralytics.nn.distill_model.DistillationModel";
    const Pickled& root = distils ? submodule(whole, "student_model") : whole;
    const size_t before = candidates.size();
    for (const NamedObject& module : named_modules(root, budget_)) {
      if (is_detector(*module.object)) {
        add({budget_.step(path, module.name), state_dict(*module.object, budget_), module.object,
             wrappers_of(root, path, module.name)});
      }
    }
    if (candidates.size() == before) add({path, state_dict(root, budget_)});
  }

  /// What is around the submodule `name` of `root`, which is at `path`.
  std::vector<NamedObject> wrappers_of(const Pickled& root, const std::string& path,
                                       std::string_view name) {
    std::vector<NamedObject> wrappers;
    wrappers.reserve(holders_.size());
    for (const NamedObject& holder : holders_) {
      wrappers.push_back({budget_.step(holder.name, ""), holder.object});
    }
    for (NamedObject next{path, &root}; !name.empty();) {
      const std::string_view child = name.substr(0, name.find('.'));
      name.remove_prefix(std::min(name.size(), child.size() + 1));
      wrappers.push_back(next);
      next = {budget_.step(next.name, child), &submodule(*next.object, child)};
    }
    return wrappers;
  }

  std::vector<NamedObject> holders_;  ///< The objects whose attributes are being visited.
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

/// What the modules around a detector hold besides it, other models and training state.
std::vector<std::string> parts_around(const Pickled& wrapper) {
  WalkBudget budget;
  std::vector<std::string> parts;
  std::string skipped;  // Modules come before what is inside them.
  for (const NamedObject& module : named_modules(wrapper, budget)) {
    const Pickled& object = *module.object;
    if (!skipped.empty() && module.name.starts_with(skipped)) continue;
    const std::string_view path = object.class_path();
    if (is_detector(object) || is_training_state(module.name) ||
        path.starts_with("torchmetrics.") || path.starts_with("torch.nn.modules.loss.")) {
      skipped = module.name + '.';
      continue;
    }
    if (object.attribute("_modules").entries() == 0) parts.push_back(quote(module.name));
    for (const std::string_view kind : {"_parameters", "_buffers"}) {
      const Pickled& members = object.attribute(kind);
      for (size_t i = 0; i < members.entries(); ++i) {
        const std::string name = budget.step(module.name, members.key(i).text);
        if (is_tensor(members.value(i)) && !is_training_state(name)) parts.push_back(quote(name));
      }
    }
  }
  return parts;
}

/// A pickle holds no code, so only the user can say that the detector inside a class of their own
/// is the whole model. A `key` does, of the wrappers that it leads through.
void check_wrappers(const Candidate& model, std::string_view key) {
  const auto refuse = [&](const Pickled& wrapper, const std::string& cause) {
    fail(Code::kUnsupported, "the pickled ", quote(wrapper.class_path()), ' ', cause,
         "; to serve the detector alone, use --set weights_key=", quote(model.path),
         " and give what comes before it as `transforms`, or else export the whole to ONNX");
  };
  for (const auto& [path, wrapper] : model.wrappers) {
    if (path.size() < key.size()) continue;  // Both begin the model's path.
    if (is_module(*wrapper)) {
      if (const std::vector<std::string> parts = parts_around(*wrapper); !parts.empty()) {
        refuse(*wrapper,
               cat("has ", join_some(parts), " beside its detector, and Boxcar cannot run those"));
      }
    }
    if (std::ranges::count(kInertWrappers, wrapper->class_path()) == 0) {
      refuse(*wrapper,
             "wraps a detector, and its code, which may change the image or the boxes, is not in "
             "the file");
    }
    if (const std::string code = attached_code(*wrapper); is_module(*wrapper) && !code.empty()) {
      refuse(*wrapper, "wraps a detector, and " + code);
    }
  }
}

}  // namespace

FoundWeights find_weights(const Pickled& root, const std::string& key) {
  Search search;
  search.visit(root, "", 0);
  require(!search.candidates.empty(),
          "it holds no model weights; save them with torch.save(model.state_dict(), PATH)");

  const auto is_under_key = [&](const Candidate& candidate) { return candidate.is_under(key); };
  const bool keyed = std::ranges::any_of(search.candidates, is_under_key);
  if (keyed) std::erase_if(search.candidates, std::not_fn(is_under_key));
  if (const auto average =
          std::ranges::find_if(search.candidates, &Candidate::is_preferred_average);
      average != search.candidates.end()) {
    search.candidates = {*average};
  }

  std::vector<const Candidate*> best = shortlist(search.candidates);
  const Candidate* model = best[0];
  // {"model": Model(), "state_dict": ...} is loaded by putting the second into the first.
  if (best.size() == 2 && (best[0]->detector == nullptr) != (best[1]->detector == nullptr) &&
      best[0]->has_usual_key()) {
    model = best[0]->detector != nullptr ? best[0] : best[1];
    std::erase(best, model);
  }
  require(best.size() == 1, "it holds several sets of weights, under ", list_places(best),
          "; choose one, as with --set weights_key=", quote(best.back()->path));

  const Candidate& chosen = *best[0];
  FoundWeights found{chosen.tensors, model->detector,
                     chosen.path.empty() && chosen.tensors.size() == root.entries(), keyed};
  std::vector<const Candidate*> rivals;
  for (const Candidate& other : search.candidates) {
    const bool comparable = other.tensors.size() * kRivalRatio > chosen.tensors.size();
    if (comparable && &other != &chosen && &other != model) rivals.push_back(&other);
  }
  if (!rivals.empty()) {
    found.warnings.push_back(
        cat("using the weights under ", chosen.where(), ", not those under ", list_places(rivals),
            "; to choose, use --set weights_key=", quote(rivals.back()->path)));
  }
  if (model->detector != nullptr) check_wrappers(*model, keyed ? key : "");
  return found;
}

}  // namespace boxcar
