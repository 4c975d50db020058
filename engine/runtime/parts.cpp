#include "engine/runtime/parts.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "engine/tensor/walk.h"

namespace boxcar {
namespace {

/// Where a part starts in its whole, along each axis.
using Corner = Shape;

Corner moved(Corner corner, const Corner& by) {
  for (size_t axis = 0; axis < corner.size(); ++axis) corner[axis] += by[axis];
  return corner;
}

class Parts {
 public:
  Parts(const Graph& graph, const Plan& plan)
      : graph_(graph), plan_(plan), uses_(graph.values.size()), members_(graph.values.size()) {
    for (ValueId id = 0; id < graph.values.size(); ++id) {
      wholes_.push_back(id);
      corners_.emplace_back(plan.types[id].rank());
      members_[id] = {id};
    }
    for (const PlannedStep& step : plan.steps) {
      const Node& node = graph.nodes[step.node];
      for (size_t i = 0; i < node.outputs.size(); ++i)
        uses_[node.outputs[i]].push_back({&step, true, i});
      for (size_t i = 0; i < node.inputs.size(); ++i) {
        if (!reads_type_only(node.op, i)) uses_[node.inputs[i]].push_back({&step, false, i});
      }
    }
  }

  // Each of these three returns whether the node has nothing left to copy.

  bool split(const Node& node, int64_t axis) {
    bool all = true;
    Corner corner(plan_.types[node.inputs[0]].rank());
    const size_t along = axis_in(axis, corner.size());
    for (const ValueId part : node.outputs) {
      all = cut(node.inputs[0], part, corner) && all;
      corner[along] += plan_.types[part].shape[along];
    }
    return all;
  }

  bool slice(const Node& node, const std::vector<Known>& values) {
    std::vector<TensorView> inputs;
    for (const ValueId id : node.inputs)
      inputs.push_back({*values[id].type, values[id].contents.data});
    Corner corner;
    for (const Slice::Cut& along : Slice::cuts(inputs)) {
      if (along.step != 1) return false;
      corner.push_back(along.start);
    }
    return cut(node.inputs[0], node.outputs[0], corner);
  }

  /// An input that has been cut from something else takes that along, if the inputs after it are
  /// the rest of that, in order. So a YOLO block's first layer writes into the block's Concat.
  bool concat(const Node& node, int64_t axis) {
    bool all = true;
    const ValueId result = node.outputs[0];
    Corner corner(plan_.types[result].rank());
    const size_t along = axis_in(axis, corner.size());
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId input = node.inputs[i];
      if (plan_.types[input].elements() == 0) continue;
      if (wholes_[input] != result && make_up_a_whole(std::span(node.inputs).subspan(i), along))
        put(wholes_[input], result, corner);
      all = all && wholes_[input] == result && corners_[input] == corner;
      corner[along] += plan_.types[input].shape[along];
    }
    return all;
  }

  Home home(ValueId id) const { return {wholes_[id], offset(wholes_[id], corners_[id])}; }
  Shape part_strides(ValueId id) const { return strides_in(wholes_[id], id); }

 private:
  struct Use {
    const PlannedStep* step;
    bool is_output;
    size_t index;
  };

  bool cut(ValueId from, ValueId part, const Corner& corner) {
    put(part, wholes_[from], moved(corners_[from], corner));
    return wholes_[part] != part;
  }

  /// Whether the first few of `inputs` are all of one whole, end to end.
  bool make_up_a_whole(std::span<const ValueId> inputs, size_t along) const {
    const ValueId whole = wholes_[inputs[0]];
    Corner next(plan_.types[whole].rank());
    for (const ValueId input : inputs) {
      if (wholes_[input] != whole || corners_[input] != next) return false;
      Shape covered = plan_.types[input].shape;
      covered[along] = next[along] += covered[along];
      if (covered == plan_.types[whole].shape) return true;
    }
    return false;
  }

  /// Moves `part`, with all that lies in it, into `whole`, if it can be there.
  void put(ValueId part, ValueId whole, const Corner& corner) {
    const auto fits = [&](ValueId id) {
      return can_lie_in(whole, id, moved(corners_[id], corner));
    };
    if (!std::ranges::all_of(members_[part], fits)) return;
    for (const ValueId id : std::exchange(members_[part], {})) {
      wholes_[id] = whole;
      corners_[id] = moved(corners_[id], corner);
      members_[whole].push_back(id);
    }
  }

  bool can_lie_in(ValueId whole, ValueId id, const Corner& corner) const {
    const TensorType& type = plan_.types[id];
    const TensorType& outer = plan_.types[whole];
    const bool is_port =
        std::ranges::count(graph_.inputs, id) + std::ranges::count(graph_.outputs, id) > 0;
    if (plan_.places[id] != Place::kArena || plan_.places[whole] != Place::kArena || is_port ||
        type.elements() == 0 ||
        type != TensorType{outer.dtype, type.shape, outer.layout, outer.precision} ||
        offset(whole, corner) % Part::kAlignment != 0 || !shares_grid(whole, id, corner)) {
      return false;
    }
    const TensorView view{type, nullptr, strides_in(whole, id)};
    return std::ranges::all_of(uses_[id], [&](const Use& use) {
      const Step& step = *use.step;
      return !use.step->late &&
             (view.part_strides.empty() ||
              (step.takes_part && step.takes_part({use.is_output, use.index, view})));
    });
  }

  /// Whether codes mean the same in the value as they do at that place in the whole.
  bool shares_grid(ValueId whole, ValueId id, const Corner& corner) const {
    const SharedGrid& own = graph_.values[id].grid;
    const SharedGrid& outer = graph_.values[whole].grid;
    if (!own || !outer) return own == outer;
    if (own->per_channel() && outer->per_channel() && own->axis != outer->axis) return false;
    const Grid& finer = own->per_channel() ? *own : *outer;
    const size_t axis = finer.per_channel() ? axis_in(finer.axis, corner.size()) : 0;
    for (int64_t c = 0; c < plan_.types[id].shape[axis]; ++c) {
      const int64_t there = corner[axis] + c;
      if (own->scale(c) != outer->scale(there) || own->zero(c) != outer->zero(there)) return false;
    }
    return true;
  }

  size_t offset(ValueId whole, const Corner& corner) const {
    const Shape strides = plan_.types[whole].strides();
    return std::inner_product(corner.begin(), corner.end(), strides.begin(), int64_t{0}) *
           plan_.types[whole].element_bytes();
  }

  /// Empty where that leaves no gaps.
  Shape strides_in(ValueId whole, ValueId id) const {
    const Shape strides = plan_.types[whole].strides();
    return lie_alike(plan_.types[id].shape, strides, plan_.types[id].strides()) ? Shape() : strides;
  }

  const Graph& graph_;
  const Plan& plan_;
  // For each value.
  std::vector<std::vector<Use>> uses_;
  std::vector<ValueIds> members_;  ///< Of a whole, with itself.
  ValueIds wholes_;
  std::vector<Corner> corners_;
};

}  // namespace

std::vector<Home> place_parts(const Graph& graph, const std::vector<Known>& values, Plan& plan) {
  Parts parts(graph, plan);
  for (PlannedStep& step : plan.steps) {
    const Node& node = graph.nodes[step.node];
    if (step.late) continue;
    const auto* split = std::get_if<Split>(&node.op);
    const auto* concat = std::get_if<Concat>(&node.op);
    if ((split != nullptr && parts.split(node, split->axis)) ||
        (concat != nullptr && parts.concat(node, concat->axis)) ||
        (is_any_of<Slice>(node.op) && parts.slice(node, values))) {
      step.kernel = kInPlaceKernel;
    }
  }
  std::vector<Home> homes;
  for (ValueId id = 0; id < graph.values.size(); ++id) {
    homes.push_back(parts.home(id));
    plan.part_strides[id] = parts.part_strides(id);
  }
  return homes;
}

}  // namespace boxcar
