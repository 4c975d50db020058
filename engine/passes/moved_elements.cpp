#include "engine/passes/moved_elements.h"

#include <algorithm>
#include <utility>

#include "engine/graph/quantization.h"

namespace boxcar {
namespace {

using Digits = Selection::Digits;

/// The digits of each axis. Nothing if an axis would end within a digit that it does not divide.
std::optional<std::vector<Digits>> by_axis(Digits digits, const Shape& shape) {
  std::vector<Digits> axes(shape.size());
  auto digit = digits.begin();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    for (int64_t left = shape[axis]; left > 1;) {
      const int64_t taken = std::min(left, digit->extent);
      if (std::max(left, digit->extent) % taken != 0) return std::nullopt;
      left /= taken;
      digit->extent /= taken;
      axes[axis].push_back({taken, digit->stride * digit->extent});
      if (digit->extent == 1) ++digit;
    }
  }
  return axes;
}

}  // namespace

Selection::Selection(const Digits& given, int64_t offset) : offset(offset) {
  for (const Digit& digit : given) {
    if (digit.extent == 1) continue;
    if (!digits.empty() && digits.back().stride == digit.extent * digit.stride) {
      digits.back() = {digits.back().extent * digit.extent, digit.stride};
    } else {
      digits.push_back(digit);
    }
  }
}

MovedElements::MovedElements(const Graph& graph, std::vector<Known> known)
    : graph_(graph), known_(std::move(known)), producers_(graph.producers()) {}

std::vector<TensorView> MovedElements::inputs_of(const Node& node) const {
  std::vector<TensorView> views;
  views.reserve(node.inputs.size());
  for (const ValueId id : node.inputs)
    views.push_back({known_[id].type.value_or(TensorType()), known_[id].contents.data});
  return views;
}

ValueIds MovedElements::sources(ValueId id) const {
  ValueIds ids = {id};
  while (const Node* node = producer(ids.back())) {
    if (!known_[ids.back()].type || element_count(shape(ids.back())) == 0) break;
    const bool picks_one = is_any_of<Gather>(node->op) &&
                           known_[node->inputs[1]].contents.defined() &&
                           element_count(shape(node->inputs[1])) == 1;
    const bool copies = is_any_of<Concat>(node->op) && node->inputs.size() == 1;
    if (!moves_elements(node->op) && !picks_one && !copies) break;
    ids.push_back(node->inputs[0]);
  }
  return ids;
}

std::optional<Selection> MovedElements::selection(ValueId id, ValueId source) const {
  const ValueIds ids = sources(id);
  auto at = std::ranges::find(ids, source);
  if (at == ids.end()) return std::nullopt;
  std::optional<Selection> found = Selection({{element_count(shape(source)), 1}});
  while (found && at != ids.begin()) found = after(*found, *--at);
  return found;
}

std::optional<Selection> MovedElements::after(const Selection& before, ValueId output) const {
  const Node& node = *producer(output);
  if (!is_any_of<Gather, Slice, Split, Transpose>(node.op)) return before;
  const Shape whole = shape(node.inputs[0]);
  const std::optional<std::vector<Digits>> axes = by_axis(before.digits, whole);
  if (!axes) return std::nullopt;

  Digits digits;
  const auto append = [&](const Digits& more) {
    digits.insert(digits.end(), more.begin(), more.end());
  };
  if (const auto* transpose = std::get_if<Transpose>(&node.op)) {
    for (const size_t axis : transpose->sources(whole.size())) append((*axes)[axis]);
    return Selection(digits, before.offset);
  }

  std::vector<Slice::Cut> cuts;
  cuts.reserve(whole.size());
  for (const int64_t extent : whole) cuts.push_back({.extent = extent});
  if (const auto* gather = std::get_if<Gather>(&node.op)) {
    Slice::Cut& cut = cuts[axis_in(gather->axis, whole.size())];
    const int64_t index = integer_of(known_[node.inputs[1]].contents);
    if (index < -cut.extent || index >= cut.extent) return std::nullopt;
    cut = {.start = index < 0 ? index + cut.extent : index, .extent = 1};
  } else if (const auto* split = std::get_if<Split>(&node.op)) {
    const size_t axis = axis_in(split->axis, whole.size());
    for (size_t i = 0; node.outputs[i] != output; ++i)
      cuts[axis].start += shape(node.outputs[i])[axis];
    cuts[axis].extent = shape(output)[axis];
  } else {
    cuts = Slice::cuts(inputs_of(node));
  }
  int64_t offset = before.offset;
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    const auto [start, step, extent] = cuts[axis];
    const Digits& own = (*axes)[axis];
    if (extent == whole[axis] && (step == 1 || extent == 1)) {
      append(own);
      continue;
    }
    if (own.size() != 1) return std::nullopt;
    offset += start * own[0].stride;
    if (extent > 1) digits.push_back({extent, step * own[0].stride});
  }
  return Selection(digits, offset);
}

}  // namespace boxcar
