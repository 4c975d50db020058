#include "engine/formats/pytorch/modules.h"

#include <algorithm>

#include "engine/base/error.h"
#include "engine/formats/pytorch/pickled_tensor.h"

namespace boxcar {
namespace {

constexpr size_t kMaxWalk = size_t{64} << 20U;  // Roughly the bytes that its results take.
constexpr size_t kStepBytes = 64;
constexpr int kMaxDepth = 64;

void add_modules(const NamedObject& module, int depth, WalkBudget& budget,
                 std::vector<NamedObject>& all) {
  if (depth > kMaxDepth) fail(Code::kTooLarge, "its modules are nested over ", kMaxDepth, " deep");
  all.push_back(module);
  const Pickled& children = module.object->attribute("_modules");
  for (size_t i = 0; i < children.entries(); ++i) {
    const NamedObject child{budget.step(module.name, children.key(i).text), &children.value(i)};
    if (is_module(*child.object)) add_modules(child, depth + 1, budget, all);
  }
}

bool is_transient(const Pickled& module, const std::string& buffer, WalkBudget& budget) {
  const Pickled& set = module.attribute("_non_persistent_buffers_set");
  // Before protocol 4, a set is a call to set() with a list.
  const Pickled& names = set.kind == Pickled::Kind::kObject ? set.argument(0) : set;
  return std::any_of(names.items.begin(), names.items.end(),
                     [&](const Pickled* name) { return budget.step("", name->text) == buffer; });
}

}  // namespace

std::string WalkBudget::step(std::string_view parent, std::string_view child) {
  spent_ += kStepBytes + parent.size() + child.size();
  if (spent_ > kMaxWalk) {
    fail(Code::kTooLarge, "it holds far more modules and tensors than a model");
  }
  std::string name(parent);
  if (!parent.empty() && !child.empty()) name += '.';
  return name.append(child);
}

bool is_module(const Pickled& object) {
  return !object.attribute("_modules").is_none() && !object.attribute("_parameters").is_none();
}

std::string attached_code(const Pickled& module, bool knows_forward) {
  for (const char* kind : {"_forward_pre_hooks", "_forward_hooks"}) {
    const Pickled& hooks = module.attribute(kind);
    for (size_t i = 0; i < hooks.entries(); ++i) {
      // transformers and Ultralytics leave hooks behind that only record what a layer gives.
      const Pickled& hook = hooks.value(i);
      const bool records = hook.text.starts_with("transformers.") ||
                           hook.class_path() == "ultralytics.nn.distill_model.FeatureHook";
      if (!records) return "it has a forward hook";
    }
  }
  // accelerate wraps forward, for autocast and for placing on devices.
  const bool wrapped = knows_forward || !module.attribute("_original_forward").is_none() ||
                       !module.attribute("_old_forward").is_none();
  for (const std::string_view method :
       {"forward", "normalize", "resize", "batch_images", "postprocess", "grid_anchors",
        "filter_proposals", "postprocess_detections", "decode", "decode_single"}) {
    const Pickled::Kind kind = module.attribute(method).kind;
    const bool replaced = kind == Pickled::Kind::kGlobal || kind == Pickled::Kind::kObject;
    if (replaced && !(wrapped && method == "forward")) {
      return cat("its ", method, " is replaced");
    }
  }
  return "";
}

const Pickled& submodule(const Pickled& module, std::string_view name) {
  const size_t dot = name.find('.');
  const Pickled& child = module.attribute("_modules")[name.substr(0, dot)];
  return dot == std::string_view::npos ? child : submodule(child, name.substr(dot + 1));
}

std::vector<NamedObject> named_modules(const Pickled& module, WalkBudget& budget) {
  std::vector<NamedObject> all;
  add_modules({"", &module}, 0, budget, all);
  return all;
}

std::vector<NamedObject> state_dict(const Pickled& module, WalkBudget& budget) {
  std::vector<NamedObject> tensors;
  for (const NamedObject& owner : named_modules(module, budget)) {
    for (const std::string_view kind : {"_parameters", "_buffers"}) {
      const Pickled& members = owner.object->attribute(kind);
      for (size_t i = 0; i < members.entries(); ++i) {
        const std::string& key = members.key(i).text;
        const NamedObject member{budget.step(owner.name, key), &members.value(i)};
        if (is_tensor(*member.object) && !is_transient(*owner.object, key, budget)) {
          tensors.push_back(member);
        }
      }
    }
  }
  return tensors;
}

}  // namespace boxcar
