#include "engine/models/families/yolo/module.h"

#include <algorithm>

#include "engine/formats/pytorch/pickled.h"
#include "engine/models/parts/map_tokens.h"

namespace boxcar::yolo {
namespace {

constexpr int kMostDepth = 32;
/// The largest stock model has under 2,000.
constexpr size_t kMostNodes = 50'000;

const std::string& name_in(const Datum& record) {
  require(record.find("name") != nullptr && record.find("class") != nullptr,
          "modules: an entry has no name or no class");
  return record.find("name")->as_string();
}

}  // namespace

std::string stock_name(std::string_view class_path) {
  std::string name(last_part(class_path));
  std::string_view home = class_path.substr(0, class_path.rfind('.'));
  // The yolov5 package has the repository's modules under its own name.
  if (home.starts_with("yolov5.")) home.remove_prefix(home.find('.') + 1);
  if (home.starts_with("torch.nn.modules.")) return "nn." + name;
  if (home == "utils.activations" && (name == "SiLU" || name == "Hardswish" || name == "Mish"))
    return "nn." + name;
  if (home == "torchvision.models.resnet") return "resnet." + name;
  if (home == "models.yolo") return "v5." + name;
  for (const std::string_view stock :
       {"ultralytics.nn.modules", "ultralytics.nn.modules.block", "ultralytics.nn.modules.conv",
        "ultralytics.nn.modules.head", "ultralytics.nn.modules.transformer", "ultralytics.nn.tasks",
        "models.common", "models.experimental"}) {
    if (home == stock) return name;
  }
  return "";
}

Module::Module(Layers& nn, const std::vector<Datum>& records, size_t& next, int depth)
    : nn(nn), record_(records[next++]), name_(name_in(record_)), kind_(stock_name(class_path())) {
  require(depth < kMostDepth, "its modules are nested over ", kMostDepth, " deep");
  const std::string start = inner_name("");
  while (next < records.size() && name_in(records[next]).starts_with(start))
    children_.push_back(Module(nn, records, next, depth + 1));
}

Module Module::root(Layers& nn, const Datum& modules) {
  const std::vector<Datum>& records = modules.as_list();
  require(!records.empty() && name_in(records[0]).empty(), "modules: the model itself is missing");
  size_t next = 0;
  return {nn, records, next, 0};
}

std::string Module::inner_name(std::string_view child) const {
  return std::string(name_).append(name_.empty() ? "" : ".").append(child);
}

void Module::refuse(std::string_view cause) const {
  fail(Code::kUnsupported, quote(name_), ", a ", quote(class_path()), ", ", cause,
       "; export the model to ONNX with its own code, and give Boxcar that file (docs/onnx.md)");
}

void Module::refuse_class() const { refuse("is not a layer that Boxcar knows"); }

bool Module::has(std::string_view child) const {
  return std::ranges::count(children_, inner_name(child), &Module::name_) > 0;
}

Module& Module::operator[](std::string_view child) {
  const auto found = std::ranges::find(children_, inner_name(child), &Module::name_);
  if (found == children_.end()) refuse(cat("has no ", quote(child), ", as the stock class has"));
  found->asked_for_ = true;
  return *found;
}

std::vector<Module*> Module::children() {
  std::vector<Module*> all;
  all.reserve(children_.size());
  for (Module& child : children_) {
    child.asked_for_ = true;
    all.push_back(&child);
  }
  return all;
}

void Module::ignore(std::string_view start) {
  const std::string prefix = inner_name(start);
  nn.weights.discard(prefix);
  for (Module& child : children_) child.ignored_ |= child.name_.starts_with(prefix);
}

void Module::refuse_unused() const {
  for (const Module& child : children_) {
    if (child.ignored_) continue;
    if (!child.asked_for_) {
      refuse(cat("has ", quote(last_part(child.name_)), ", a ", quote(child.class_path()),
                 ", which the stock class lacks"));
    }
    child.refuse_unused();
  }
}

const Datum* Module::find(std::string_view attribute) const {
  const Datum* value = record_.find(attribute);
  return value == nullptr || value->is_null() ? nullptr : value;
}

const Datum& Module::attribute(std::string_view attribute) const {
  const Datum* value = find(attribute);
  if (value == nullptr) refuse(cat("has no ", quote(attribute), ", as the stock class has"));
  return *value;
}

bool Module::flag(std::string_view attribute) const {
  const Datum* value = find(attribute);
  // `add = shortcut and c1 == c2` keeps whatever the YAML file had for false.
  return value != nullptr && (value->is_number() ? value->as_number() != 0 : value->as_bool());
}

int Module::integer(std::string_view attribute, int least, int most) const {
  const Datum& value = this->attribute(attribute);
  return with_context(inner_name(attribute),
                      [&] { return static_cast<int>(value.as_int(least, most)); });
}

std::array<int, 2> Module::pair(std::string_view attribute, int least) const {
  const Datum& value = this->attribute(attribute);
  return with_context(inner_name(attribute), [&] {
    const std::vector<Datum> both = value.is_list() ? value.as_list() : std::vector{value};
    require(both.size() == 1 || both.size() == 2, "expected one number or two");
    constexpr int kLargestWindow = 1 << 10;
    return std::array{static_cast<int>(both.front().as_int(least, kLargestWindow)),
                      static_cast<int>(both.back().as_int(least, kLargestWindow))};
  });
}

float Module::number(std::string_view attribute) const {
  const Datum& value = this->attribute(attribute);
  return with_context(inner_name(attribute), [&] { return static_cast<float>(value.as_number()); });
}

bool Module::has_weight(std::string_view weight) const {
  return nn.weights.has(inner_name(weight));
}

Tensor Module::take(std::string_view weight, int rank) {
  return nn.weights.take(inner_name(weight), rank);
}

ValueId Module::parameter(std::string_view weight, int rank) {
  return nn.parameter(inner_name(weight), rank);
}

ValueId Module::operator()(ValueId x) {
  require(nn.graph.graph().nodes.size() < kMostNodes, "it has over ", kMostNodes, " operators");
  for (const auto* table :
       {&torch_layers(), &convolution_blocks(), &composite_blocks(), &attention_blocks()}) {
    const auto found = std::ranges::find(*table, kind_, &Forward::kind);
    if (found != table->end()) return found->add(*this, x);
  }
  refuse_class();
}

ValueId Module::node(Op op, ValueIds inputs) {
  return nn.graph.node(name_, std::move(op), std::move(inputs));
}

ValueId Module::list(const Shape& values) { return nn.graph.constant(name_, Tensor::list(values)); }

ValueId Module::floats(const Shape& shape, const std::vector<float>& values) {
  return nn.graph.constant(name_, Tensor::floats(shape, values));
}

ValueId Module::slice(ValueId x, int64_t axis, int64_t first, int64_t end) {
  return node(Slice{}, {x, list({first}), list({end}), list({axis}), list({})});
}

ValueId Module::to_tokens(ValueId map) {
  return reshape(node(Transpose{{0, 2, 3, 1}}, {map}), {0, -1, channels(map)});
}

ValueId Module::to_map(ValueId tokens, ValueId like) {
  return tokens_to_map(nn, name_, tokens, like);
}

int64_t Module::channels(ValueId map) const {
  const Shape shape = nn.graph.shape(map);
  if (shape.size() != 4) refuse("is given something other than a map");
  return shape[1];
}

}  // namespace boxcar::yolo
