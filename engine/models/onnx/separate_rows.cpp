// Follows the rows through a graph. Shapes, inferred for several numbers of rows, show which axis
// of a value holds them, and a rule for each operator says whether it works along that axis.

#include "engine/models/onnx/separate_rows.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>

#include "engine/backends/reference/reference_backend.h"
#include "engine/base/error_of.h"
#include "engine/graph/inference.h"

namespace boxcar {
namespace {

/// The last is large, to pass any bound that a graph's arithmetic on shapes compares with.
constexpr std::array<int64_t, 4> kRowCounts = {1, 2, 3, 4099};
/// The index of a count at which an axis of rows cannot pass for a broadcast.
constexpr size_t kSeveral = 2;

/// How a value depends on the rows.
struct Role {
  enum class Kind {
    kShared,  ///< Not at all.
    kCount,   ///< On their number only: it is part of a shape.
    kRows,    ///< Each element belongs to one row.
  };
  Kind kind = Kind::kShared;
  size_t axis = 0;
  /// How often the axis goes through all the rows: T, once [T, N, C] has become [T * N, C].
  int64_t rounds = 1;

  bool operator==(const Role&) const = default;
};
using Kind = Role::Kind;

class RowTracer {
 public:
  RowTracer(const Graph& graph, const Types& example) : graph_(graph), roles_(graph.values.size()) {
    for (size_t i = 0; i < kRowCounts.size(); ++i) {
      std::vector<Known> inputs;
      inputs.reserve(example.size());
      for (TensorType type : example) {
        type.shape[0] = kRowCounts[i];
        inputs.push_back({std::move(type)});
      }
      known_[i] = infer_values(graph, std::move(inputs), compute_on_host);
    }
    for (const ValueId id : graph.inputs) roles_[id] = {Kind::kRows};
  }

  bool rows_stay_separate() {
    for (const Node& node : graph_.nodes) {
      for (const ValueId id : node.outputs) {
        const std::optional<Role> role = role_of(node, id);
        if (!role) return false;
        roles_[id] = *role;
      }
    }
    return std::ranges::all_of(graph_.outputs, [&](ValueId id) {
      return roles_[id] == Role{Kind::kRows} && shape(id)[0] == kRowCounts[kSeveral];
    });
  }

 private:
  const Shape& shape(ValueId id, size_t count = kSeveral) const {
    const std::optional<TensorType>& type = known_[count][id].type;
    if (!type) fail(Code::kUnsupported, "a shape depends on data");
    return type->shape;
  }

  std::vector<TensorView> views(const Node& node) const {
    std::vector<TensorView> inputs;
    inputs.reserve(node.inputs.size());
    for (const ValueId id : node.inputs) {
      const Known& input = known_[kSeveral][id];
      if (!input.type) fail(Code::kUnsupported, "a shape depends on data");
      inputs.push_back({*input.type, input.contents.data});
    }
    return inputs;
  }

  /// For a small value of one shape that follows from shapes alone.
  std::optional<Role> role_in_shapes(ValueId id) const {
    const Tensor& first = known_[0][id].contents;
    Role role;
    for (const std::vector<Known>& values : known_) {
      const Tensor& other = values[id].contents;
      if (!other.defined() || other.type != first.type) return std::nullopt;
      const size_t bytes = first.type.bytes();
      if (bytes > 0 && std::memcmp(first.data, other.data, bytes) != 0) role.kind = Kind::kCount;
    }
    return role;
  }

  /// The axis that is in proportion to the rows, if all the others stay as they are.
  std::optional<size_t> growing_axis(ValueId id) const {
    const Shape& one = shape(id, 0);
    const auto axis = static_cast<size_t>(std::ranges::mismatch(one, shape(id)).in1 - one.begin());
    if (axis == one.size()) return std::nullopt;
    for (size_t i = 0; i < kRowCounts.size(); ++i) {
      Shape expected = one;
      expected[axis] *= kRowCounts[i];
      if (shape(id, i) != expected) return std::nullopt;
    }
    return axis;
  }

  /// Nothing if the node may mix rows.
  std::optional<Role> role_of(const Node& node, ValueId output) const {
    const auto is_shared = [&](ValueId id) { return roles_[id].kind == Kind::kShared; };
    if (std::ranges::all_of(node.inputs, is_shared)) return Role{};
    if (const std::optional<Role> role = role_in_shapes(output)) return role;
    const std::optional<size_t> axis = growing_axis(output);
    if (!axis) return std::nullopt;

    std::optional<int64_t> rounds;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId id = node.inputs[i];
      if (is_shared(id) || reads_type_only(node.op, i)) continue;
      if (roles_[id].kind == Kind::kCount) {
        if (i > 0 && is_any_of<Reshape, Expand, Tile, Interpolate>(node.op)) continue;
        return std::nullopt;
      }
      if (is_any_of<Reshape, Flatten, Squeeze, Unsqueeze>(node.op)) {
        return reshaped(id, output, *axis);
      }
      if (shape(id)[roles_[id].axis] != shape(output)[*axis] ||
          rounds.value_or(roles_[id].rounds) != roles_[id].rounds || !leaves_axis_alone(node, i)) {
        return std::nullopt;
      }
      rounds = roles_[id].rounds;
    }
    // With no rows among its inputs, it has to give each row a copy of the same.
    if (!rounds && !is_any_of<Expand, Tile>(node.op)) return std::nullopt;
    return Role{Kind::kRows, *axis, rounds.value_or(1)};
  }

  /// The elements keep their order, so the whole goes through the rows as often as it did.
  std::optional<Role> reshaped(ValueId input, ValueId output, size_t axis) const {
    const int64_t all = extent_of(shape(input), 0, roles_[input].axis) * roles_[input].rounds;
    const int64_t outside = extent_of(shape(output), 0, axis);
    if (all == 0 || outside == 0 || all % outside != 0) return std::nullopt;
    const int64_t rounds = all / outside;
    if (shape(output, 0)[axis] % rounds != 0) return std::nullopt;
    return Role{Kind::kRows, axis, rounds};
  }

  /// Whether each place along the axis that holds this input's rows gives the same place of the
  /// result. The caller has seen that the result has just one such axis, of the same extent.
  bool leaves_axis_alone(const Node& node, size_t input) const {
    const Op& op = node.op;
    const size_t axis = roles_[node.inputs[input]].axis;
    const size_t rank = shape(node.inputs[input]).size();
    const auto is_not = [&](int64_t other) { return axis_in(other, rank) != axis; };
    const auto has_rows = [&](size_t i) { return roles_[node.inputs[i]].kind == Kind::kRows; };

    if (is_any_of<Activate, Add, Mul, Unary, Binary, Compare, Where, Cast>(op)) return true;
    if (is_any_of<GridSample>(op)) return axis == 0;
    if (is_any_of<ScaledAttention>(op)) return axis + 2 < rank;
    if (is_any_of<MatMul>(op)) return rank >= 2 && is_not(input == 0 ? -1 : -2);
    if (const auto* concat = std::get_if<Concat>(&op)) return is_not(concat->axis);
    if (const auto* gather = std::get_if<Gather>(&op)) {
      return input == 0 ? !has_rows(1) && is_not(gather->axis) : !has_rows(0);
    }
    if (const auto* gather = std::get_if<GatherElements>(&op)) {
      return has_rows(0) && roles_[node.inputs[0]] == roles_[node.inputs[1]] &&
             is_not(gather->axis);
    }

    if (input != 0) return false;
    // A reduction over the rows has no axis that grows.
    if (is_any_of<Transpose, Reduce, Expand, Tile, Quantize>(op)) return true;
    if (is_any_of<Conv, ConvTranspose, BatchNorm, MaxPool, Pool, GlobalAveragePool, Interpolate,
                  ResizeNearest>(op)) {
      return axis == 0;
    }
    if (is_any_of<Linear, LayerNorm>(op)) return is_not(-1);
    if (const auto* softmax = std::get_if<Softmax>(&op)) return is_not(softmax->axis);
    if (const auto* top = std::get_if<TopK>(&op)) return is_not(top->axis);
    if (const auto* split = std::get_if<Split>(&op)) return is_not(split->axis);
    if (is_any_of<CumSum>(op)) return is_not(integer_of(views(node)[1]));
    if (is_any_of<Slice>(op)) return Slice::cuts(views(node))[axis].step == 1;
    if (is_any_of<Pad>(op)) return Pad::margins(views(node)).before[axis] == 0;
    return false;
  }

  const Graph& graph_;
  std::array<std::vector<Known>, kRowCounts.size()> known_;
  std::vector<Role> roles_;
};

}  // namespace

bool keeps_rows_separate(const Graph& graph, const Types& example) {
  bool separate = false;
  // A graph that was traced for one number of rows fails on the others.
  error_of([&] { separate = RowTracer(graph, example).rows_stay_separate(); });
  return separate;
}

}  // namespace boxcar
