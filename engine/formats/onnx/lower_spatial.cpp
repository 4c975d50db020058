#include "engine/formats/onnx/node_import.h"

namespace boxcar {
namespace {

/// Far past any real window, and far from overflow.
constexpr int64_t kLargestWindow = 1 << 12;

/// The attributes that convolutions and pools share.
Pool read_window(const NodeImport& node) {
  const Shape kernel = node.integers("kernel_shape", {1, 1});
  const Shape strides = node.integers("strides", {1, 1});
  const Shape dilations = node.integers("dilations", {1, 1});
  const Shape pads = node.integers("pads", {0, 0, 0, 0});
  node.support_only(
      kernel.size() == 2 && strides.size() == 2 && dilations.size() == 2 && pads.size() == 4,
      "other than two spatial axes");
  Pool pool{.ceil_mode = node.flag("ceil_mode")};
  const size_t padding = node.choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"});
  pool.padding = static_cast<Pool::Padding>(padding % 3);
  for (size_t i = 0; i < 2; ++i) {
    pool.axes[i] = {kernel[i], strides[i], dilations[i], pads[i], pads[2 + i]};
    require(
        std::min({kernel[i], strides[i], dilations[i]}) > 0 &&
            std::min(pads[i], pads[2 + i]) >= 0 &&
            std::max({kernel[i], strides[i], dilations[i], pads[i], pads[2 + i]}) <= kLargestWindow,
        "its kernel_shape, strides, dilations or pads are out of range");
  }
  return pool;
}

bool pads_evenly(const Pool& pool) {
  const auto& [down, across] = pool.axes;
  return pool.padding == Pool::Padding::kGiven && down.before == down.after &&
         across.before == down.before && across.after == down.before;
}

/// Pool::padded, as nodes, since it depends on the input's size.
ValueId same_pads(NodeImport& node, const Pool& pool) {
  using enum Binary::Kind;
  const auto& [down, across] = pool.axes;
  const ValueId one = node.list({1});
  const ValueId gaps = node.add(kSub, node.shape_of(node.input(1), 2), one);
  const ValueId reach = node.add(kMul, gaps, node.list({down.dilation, across.dilation}));
  const ValueId spare = node.add(kMod, node.add(kSub, node.shape_of(node.input(0), 2), one),
                                 node.list({down.stride, across.stride}));
  const ValueId total = node.add(kMax, node.add(kSub, reach, spare), node.list({0}));
  ValueIds halves = {node.add(kDiv, total, node.list({2}))};
  halves.push_back(node.add(kSub, total, halves[0]));
  if (pool.padding == Pool::Padding::kSameMoreBefore) std::swap(halves[0], halves[1]);
  return node.add(Concat{}, halves);
}

ValueIds conv(NodeImport& node) {
  const Pool window = read_window(node);
  const auto& [down, across] = window.axes;
  node.support_only(down.dilation == across.dilation, "a dilation for each axis");
  const int64_t groups = node.integer("group", 1);
  require(groups > 0 && groups <= INT32_MAX, "it has ", groups, " groups");
  const bool even = pads_evenly(window);
  const Conv op{{static_cast<int>(down.stride == across.stride ? down.stride : 1),
                 static_cast<int>(even ? down.before : 0), static_cast<int>(down.dilation)},
                static_cast<int>(groups)};

  ValueId x = node.input(0);
  const ValueId spatial = node.list({2, 3});
  if (!even) {
    const ValueId pads = window.padding == Pool::Padding::kGiven
                             ? node.list({down.before, across.before, down.after, across.after})
                             : same_pads(node, window);
    x = node.add(Pad{}, {x, pads, node.list({}), spatial});
  }
  const ValueId weight = node.input(1);
  const ValueId bias =
      node.has_input(2) ? node.input(2) : node.filled(node.shape_of(weight, 0, 1), 0);
  const ValueId y = node.add(op, {x, weight, bias});
  if (down.stride == across.stride) return {y};
  return node.add(Slice{},
                  {y, node.list({0, 0}), node.list({INT64_MAX, INT64_MAX}), spatial,
                   node.list({down.stride, across.stride})},
                  1);
}

ValueIds max_pool(NodeImport& node) {
  node.support_only(!node.wants_output(1), "indices");
  const Pool pool = read_window(node);
  const auto& [down, across] = pool.axes;
  if (!pads_evenly(pool) || pool.ceil_mode || down.kernel != across.kernel ||
      down.stride != across.stride || down.dilation != across.dilation) {
    return node.add(pool, {node.input(0)}, 1);
  }
  const MaxPool op{static_cast<int>(down.kernel),
                   {static_cast<int>(down.stride), static_cast<int>(down.before),
                    static_cast<int>(down.dilation)}};
  return node.add(op, {node.input(0)}, 1);
}

Pool average_pool(NodeImport& node) {
  Pool pool = read_window(node);
  pool.kind = node.flag("count_include_pad") ? Pool::Kind::kMeanWithPadding : Pool::Kind::kMean;
  return pool;
}

/// Upsample, and Resize before opset 11. Both have only scales, and place samples in one way.
ValueIds resize_by_scales(NodeImport& node) {
  ValueId scales = node.optional_input(1);
  if (node.has("scales")) {
    const std::vector<float>& given = node.attribute("scales").reals;
    scales = node.constant(Tensor::floats({std::ssize(given)}, given));
  }
  Interpolate op{node.choice<Interpolate::Mode>("mode", {"nearest", "linear"}),
                 Interpolate::Coordinates::kAsymmetric, Interpolate::Rounding::kFloor};
  // ONNX Runtime rounds up along an axis that shrinks.
  if (const Tensor known = node.constant_of(scales);
      known.defined() && known.type.dtype == DType::kF32) {
    const auto factors = known.values<const float>();
    if (op.mode == Interpolate::Mode::kNearest &&
        std::ranges::any_of(factors, [](float factor) { return factor < 1; })) {
      node.support_only(std::ranges::max(factors) <= 1, "scales both above and below 1");
      op.rounding = Interpolate::Rounding::kCeil;
    }
  }
  return node.add(op, {node.input(0), scales, node.list({})}, 1);
}

ValueIds resize(NodeImport& node) {
  if (node.opset() < 11) return resize_by_scales(node);
  const Interpolate op{
      node.choice<Interpolate::Mode>("mode", {"nearest", "linear", "cubic"}),
      node.choice<Interpolate::Coordinates>(
          "coordinate_transformation_mode",
          {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
           "asymmetric", "tf_half_pixel_for_nn"}),
      node.choice<Interpolate::Rounding>(
          "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}),
      node.choice<Interpolate::Fit>("keep_aspect_ratio_policy",
                                    {"stretch", "not_larger", "not_smaller"}),
      node.integers("axes"),
      node.real("cubic_coeff_a", -0.75F),
      node.flag("exclude_outside"),
      node.flag("antialias")};
  return node.add(op, {node.input(0), node.optional_input(2), node.optional_input(3)}, 1);
}

GridSample grid_sample(NodeImport& node) {
  return {node.choice("mode", {"linear", "bilinear", "nearest"}) == 2,
          node.choice<GridSample::Outside>("padding_mode", {"zeros", "border", "reflection"}),
          node.flag("align_corners")};
}

IndexedRoiAlign roi_align(NodeImport& node) {
  node.choice("mode", {"avg"});
  const int64_t size = node.integer("output_height", 1);
  const int64_t samples = node.integer("sampling_ratio", 0);
  const float scale = node.real("spatial_scale", 1);
  node.support_only(node.integer("output_width", 1) == size, "a result that is not square");
  require(size > 0 && size <= kLargestWindow && samples <= 64 && scale > 0 && std::isfinite(scale),
          "its size, sampling_ratio or spatial_scale is out of range");
  const bool aligned =
      node.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0;
  return {{.scales = {scale},
           .size = static_cast<int>(size),
           .sampling_ratio = static_cast<int>(std::max<int64_t>(samples, 0)),
           .aligned = aligned && node.opset() >= 16}};
}

ValueIds non_max_suppression(NodeImport& node) {
  const ValueIds rows =
      node.add(NonMaxSuppression{node.flag("center_point_box")},
               {node.input(0), node.input(1), node.has_input(2) ? node.input(2) : node.list({0}),
                node.optional_input(3), node.optional_input(4)},
               2);
  return node.add(Slice{}, {rows[0], node.list({0}), rows[1], node.list({}), node.list({})}, 1);
}

}  // namespace

Lowerings spatial_lowerings() {
  return {
      {"AveragePool", direct(1, average_pool)},
      {"Conv", conv},
      {"GlobalAveragePool", direct(1, GlobalAveragePool{})},
      {"GlobalMaxPool",
       [](NodeImport& node) {
         const ValueId x = node.input(0);
         const ValueId rank = node.reshaped(node.shape_of(node.shape_of(x)), {});
         const ValueId axes = node.add(Range{}, {node.scalar(2, rank), rank, node.scalar(1, rank)});
         return node.add(Reduce{Reduce::Kind::kMax}, {x, axes}, 1);
       }},
      {"GridSample", direct(2, grid_sample)},
      {"MaxPool", max_pool},
      {"NonMaxSuppression", non_max_suppression},
      {"Resize", resize},
      {"RoiAlign", direct(3, roi_align)},
      {"Upsample", resize_by_scales},
  };
}

}  // namespace boxcar
