#include "engine/quantize/calibration.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "engine/backends/kernel.h"
#include "engine/graph/channel_flow.h"
#include "engine/graph/printer.h"
#include "engine/quantize/grids.h"

namespace boxcar {
namespace {

// A dense layer with so few multiply-adds for each weight waits on nothing that int8 shortens: it
// is a squeeze-excite gate, and runs once for an image.
constexpr double kLeastUses = 4;
// Nor do the last layers gain if they have so little of the work, and they give scores and boxes.
constexpr double kLeastWork = 3e-4;
// Regions crowd onto maps of this scale.
constexpr float kCoarseScale = 1.0F / 16;

/// Whether a node that is not a layer takes this input as codes.
bool reads_codes(const Node& node, ValueId id, const Graph& graph) {
  if (is_any_of<GlobalAveragePool>(node.op)) return true;
  if (is_any_of<RoiAlign>(node.op)) return node.inputs[0] != id;
  if (!is_any_of<Mul>(node.op)) return false;
  // Only the map of a squeeze-excite, and not its gate.
  const Value& own = graph.values[id];
  const Value& other = graph.values[node.inputs[node.inputs[0] == id ? 1 : 0]];
  return own.typed && other.typed && own.type.rank() == 4 && own.type != other.type &&
         other.type.shape == Shape{own.type.shape[0], own.type.shape[1], 1, 1};
}

}  // namespace

Calibration::Calibration(Graph graph)
    : graph_(std::move(graph)),
      keys_(layer_keys(graph_)),
      readers_(graph_.values.size()),
      groups_(graph_.values.size()),
      work_(graph_.nodes.size()) {
  for (size_t index = 0; index < graph_.nodes.size(); ++index) {
    const Node& node = graph_.nodes[index];
    for (const ValueId id : node.inputs) readers_[id].push_back(index);
    if (keys_[index].empty()) continue;
    nodes_[keys_[index]].push_back(index);
    watchers_.emplace(node.inputs[kInput], index);
  }
  Keys all;
  for (const auto& entry : nodes_) all.insert(entry.first);
  for (size_t index = 0; index < graph_.nodes.size(); ++index) {
    const Node& node = graph_.nodes[index];
    if (!keys_[index].empty() && is_read_as_codes(node.outputs[0], channel_axis(node.op), all)) {
      watchers_[node.outputs[0]] = index;
    }
  }
  join_groups();
  profiler_.watch = [this](size_t index, const Operands& io) { watch(index, io); };
}

ValueId Calibration::group_of(ValueId id) const {
  while (groups_[id] != id) id = groups_[id];
  return id;
}

void Calibration::join_groups() {
  std::iota(groups_.begin(), groups_.end(), 0);
  const auto join = [&](ValueId a, ValueId b) { groups_[group_of(a)] = group_of(b); };
  for (const auto& [key, nodes] : nodes_) {
    const Node& first = graph_.nodes[nodes[0]];
    for (const size_t index : nodes) {
      join(graph_.nodes[index].inputs[kInput], first.inputs[kInput]);
      join(graph_.nodes[index].outputs[0], first.outputs[0]);
    }
  }
  for (const Node& node : graph_.nodes) {
    if (is_any_of<MaxPool>(node.op)) join(node.outputs[0], node.inputs[0]);
    // Then the layer after it can multiply the cells first.
    const auto* pool = std::get_if<RoiAlign>(&node.op);
    if (pool == nullptr || std::ranges::max(pool->scales) > kCoarseScale) continue;
    for (size_t i = RoiAlign::kFirstLevel; i < node.inputs.size(); ++i) {
      join(node.outputs[0], node.inputs[i]);
    }
  }
}

void Calibration::watch(size_t index, const Operands& io) {
  const Node& node = graph_.nodes[index];
  if (keys_[index].empty() || io.outputs[0].type.elements() == 0) return;
  work_[index] += multiply_adds(node.op, types_of(io.inputs), types_of(io.outputs)) *
                  static_cast<double>(io.rows()) / static_cast<double>(io.outputs[0].dim(0));
  const auto see = [&](ValueId id, const TensorView& tensor) {
    const auto watcher = watchers_.find(id);
    if (watcher == watchers_.end() || watcher->second != index) return;
    const ByChannel values{tensor, channel_axis(node.op), io.rows()};
    if (!settled_) return seen_[id].add(values);
    if (const auto grid = grids_.find(group_of(id)); grid != grids_.end()) {
      clipping_.add(values, grid->second);
    }
  };
  see(node.inputs[kInput], io.inputs[kInput]);
  see(node.outputs[0], io.outputs[0]);
  if (index == nodes_[keys_[index]][0] && !settled_) ++runs_[keys_[index]];
}

const Tensor& Calibration::weight_of(size_t node) const {
  return graph_.values[graph_.nodes[node].inputs[kWeight]].constant;
}

void Calibration::settle() {
  settled_ = true;
  std::map<ValueId, ChannelStatistics> seen;
  for (const auto& [id, statistics] : seen_) seen[group_of(id)].add(statistics);
  // A value that layers read or write along different axes cannot have a grid for each channel.
  std::map<ValueId, std::set<int64_t>> axes;
  std::map<ValueId, std::vector<Tensor>> weights;
  for (const auto& [key, nodes] : nodes_) {
    const Node& node = graph_.nodes[nodes[0]];
    const ValueId input = group_of(node.inputs[kInput]);
    for (const ValueId id : {input, group_of(node.outputs[0])})
      axes[id].insert(channel_axis(node.op));
    if (is_dense(node.op)) weights[input].push_back(weight_of(nodes[0]));
  }
  for (const auto& [group, statistics] : seen) {
    if (statistics.is_sound() && axes[group].size() == 1) {
      grids_[group] = choose_grid(statistics, weights[group]);
    }
  }
  std::set<ValueId> weighed;
  for (const auto& [group, readers] : weights) {
    if (!readers.empty()) weighed.insert(group);
  }
  share_grids_of_copies(weighed);
  find_layers();
}

/// Puts each channel and all its copies on one grid, so that joining and cutting maps moves no
/// codes. The first value among the `weighed` groups that has the channel decides, since its grid
/// was chosen to suit a layer's weights.
void Calibration::share_grids_of_copies(const std::set<ValueId>& weighed) {
  using Channel = std::pair<ValueId, int64_t>;
  std::map<ValueId, std::vector<Channel>> originals;
  const auto original = [&](ValueId id, int64_t c) {
    const auto found = originals.find(id);
    return found != originals.end() ? found->second[c] : Channel(id, c);
  };
  for (const Node& node : graph_.nodes) {
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      for (const auto& [map, first, count] : channel_sources(graph_, node, i)) {
        std::vector<Channel>& own = originals[node.outputs[i]];
        for (int64_t c = first; c < first + count; ++c) own.push_back(original(map, c));
      }
    }
  }

  std::map<Channel, std::pair<float, uint8_t>> decided;
  for (const bool decides : {true, false}) {
    for (const auto& [id, statistics] : seen_) {
      const auto found = grids_.find(group_of(id));
      if (found == grids_.end() || weighed.contains(found->first) != decides) continue;
      Grid& grid = found->second;
      // A Linear reads the last axis, where a copy of a map has its columns.
      if (channel_axis(graph_.nodes[watchers_.at(id)].op) != 1) continue;
      for (int64_t c = 0; c < grid.channels(); ++c) {
        std::tie(grid.scales[c], grid.zeros[c]) =
            decided.try_emplace(original(id, c), grid.scales[c], grid.zeros[c]).first->second;
      }
    }
  }
}

void Calibration::find_layers() {
  const double all = std::reduce(work_.begin(), work_.end());
  Keys later;
  for (size_t index = graph_.nodes.size(); index-- > 0;) {
    const std::string& key = keys_[index];
    const Node& node = graph_.nodes[index];
    if (key.empty() || nodes_[key][0] != index) continue;
    const auto grid = grids_.find(group_of(node.inputs[kInput]));
    double work = 0;
    ChannelStatistics seen;
    for (const size_t twin : nodes_[key]) {
      work += work_[twin];
      seen.add(seen_[graph_.nodes[twin].inputs[kInput]]);
    }
    const Tensor& weight = weight_of(index);
    const double uses = work / runs_[key] / static_cast<double>(weight.type.elements());
    if (grid == grids_.end() || !seen.is_sound() || uses < kLeastUses) continue;
    const bool feeds_int8 = is_read_as_codes(node.outputs[0], channel_axis(node.op), later);
    if (work < kLeastWork * all && !feeds_int8) continue;
    later.insert(key);
    layers_.insert(layers_.begin(), {key, node.name, work / all});
    corrections_[key] = is_dense(node.op) ? bias_correction(weight, grid->second, seen)
                                          : std::vector<float>(weight.dim(0));
  }
}

/// Whether no reader of a layer's result would have it in floats.
bool Calibration::is_read_as_codes(ValueId id, int64_t axis, const Keys& in_int8) const {
  if (readers_[id].empty() || std::ranges::count(graph_.outputs, id) > 0) return false;
  return std::ranges::all_of(readers_[id], [&](size_t index) {
    const Node& node = graph_.nodes[index];
    if (channel_axis(node.op) != axis) return false;
    if (is_any_of<MaxPool>(node.op) || !channel_sources(graph_, node).empty()) {
      return std::ranges::all_of(
          node.outputs, [&](ValueId copy) { return is_read_as_codes(copy, axis, in_int8); });
    }
    return in_int8.contains(keys_[index]) || reads_codes(node, id, graph_);
  });
}

Quantization Calibration::quantization(const Keys& in_int8) const {
  Quantization table;
  for (const std::string& key : in_int8) {
    const std::vector<size_t>& nodes = nodes_.at(key);
    const Node& node = graph_.nodes[nodes[0]];
    LayerQuantization& layer = table.layers[key];
    layer = {describe(node), grids_.at(group_of(node.inputs[kInput])), {}, corrections_.at(key)};
    const auto grid = grids_.find(group_of(node.outputs[0]));
    const bool coded = std::ranges::all_of(nodes, [&](size_t index) {
      return is_read_as_codes(graph_.nodes[index].outputs[0], channel_axis(node.op), in_int8);
    });
    if (coded && grid != grids_.end()) layer.output = grid->second;
  }
  return table;
}

std::vector<StoredLayer> Calibration::stored_layers(const Keys& in_int8) const {
  std::vector<StoredLayer> layers;
  for (const auto& [key, nodes] : nodes_) {
    const Node& node = graph_.nodes[nodes[0]];
    if (!is_dense(node.op)) continue;
    layers.push_back({weight_of(nodes[0]),
                      in_int8.contains(key) ? grids_.at(group_of(node.inputs[kInput])) : Grid()});
  }
  return layers;
}

}  // namespace boxcar
