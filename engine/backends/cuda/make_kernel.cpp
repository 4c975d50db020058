#include "engine/backends/cuda/make_kernel.h"

#include <algorithm>
#include <climits>

#include "engine/backends/cuda/kernels/kernels.h"
#include "engine/backends/cuda/steps.h"
#include "engine/backends/host/movement.h"
#include "engine/backends/layouts.h"
#include "engine/base/error.h"

namespace boxcar::cuda {
namespace {

/// An input as a kernel needs it.
TensorType needed(Reads reads, TensorType type) {
  if (reads == Reads::kMap) return as_map(std::move(type));
  if (reads == Reads::kTable || reads == Reads::kStridedTable) return {type.dtype, type.shape};
  return type;
}

/// Whether that operand may be a part of a larger tensor, where the first input has this shape.
bool takes_part(const Op& op, const Shape& first, const Part& part) {
  const Traits traits = op.traits();
  if (traits.reuses == Reuses::kReshaped)
    return !part.is_output || reshaped_strides(part.view.shape(), part.view.strides(), first);
  return traits.gaps == Gaps::kYes ||
         (!part.is_output && traits.reads(part.index) == Reads::kStridedTable);
}

/// What is left are forms that detectors do not have.
bool has_kernel_for(const Op& op, const Signature& signature) {
  const auto too_many_axes = [](const TensorType& type) { return type.rank() > kMostRank; };
  if (std::ranges::any_of(signature.inputs, too_many_axes) ||
      std::ranges::any_of(signature.outputs, too_many_axes)) {
    return false;
  }
  const TensorType& x = signature.inputs[0];
  const Shape& y = signature.outputs[0].shape;
  if (is_any_of<Interpolate>(op)) return y.size() == 4 && y[0] == x.shape[0] && y[1] == x.shape[1];
  if (is_any_of<TopK>(op)) return x.dtype == DType::kF32;
  if (const auto* scatter = std::get_if<ScatterElements>(&op))
    return scatter->how == Scatter::kReplace;
  if (const auto* scatter = std::get_if<ScatterNd>(&op)) return scatter->how == Scatter::kReplace;
  if (const auto* proposals = std::get_if<Proposals>(&op))
    return proposals->anchors.size() <= kMostLevels;
  if (const auto* best = std::get_if<BestAnchors>(&op)) return best->anchors.size() <= kMostLevels;
  if (const auto* pool = std::get_if<RoiAlign>(&op)) return pool->scales.size() <= kMostLevels;
  if (const auto* attention = std::get_if<DeformableAttention>(&op))
    return attention->points.size() <= kMostLevels;
  return true;
}

/// `extra` goes to the kernel after the operator.
template <class Known, class... Extra>
Step own_step(const Known& known, const Signature& given, const Extra&... extra) {
  const Op op = known;
  if (!has_kernel_for(op, given)) return host_step(op);
  Signature wanted = given;
  for (size_t i = 0; i < given.inputs.size(); ++i)
    wanted.inputs[i] = needed(op.traits().reads(i), given.inputs[i]);

  Step step{"cuda"};
  if constexpr (host::Moves<Known>) {
    step.run = [known](const Operands& io) {
      const CudaQueue& queue = CudaQueue::of(io);
      const auto copier = [&](const host::Block& from, const host::Block& to) {
        copy(from, to, queue.stream());
      };
      host::move(known, io, {copier, queue.zero()});
    };
  } else {
    step.run = [known, extra...](const Operands& io) {
      enqueue(known, extra..., io, CudaQueue::of(io).stream());
    };
  }
  if constexpr (requires { scratch_bytes(known, extra..., wanted); }) {
    step.scratch_bytes = scratch_bytes(known, extra..., wanted);
  } else if constexpr (requires { scratch_bytes(known, wanted); }) {
    step.scratch_bytes = scratch_bytes(known, wanted);
  }
  if constexpr (requires { attends_on_tensor_cores(known, given.inputs); }) {
    if (attends_on_tensor_cores(known, given.inputs)) step.kernel = "cuda:tensor-cores";
  }
  step.takes_part = [op, shape = given.inputs[0].shape](const Part& part) {
    return takes_part(op, shape, part);
  };
  step.only_renames = only_renames(op, given);
  if (op.traits().reuses == Reuses::kInPlace) step.may_overwrite = 0;
  return converting(given.inputs, wanted.inputs, std::move(step));
}

template <class Known>
Kernel make_kernel(const Known& op, const Site& /*site*/) {
  return [op](const Signature& signature) { return own_step(op, signature); };
}

/// The kernel gets the operator's anchors on the device.
template <class Known>
Kernel kernel_with_anchors(const Known& op, const Site& site) {
  std::vector<Box> all;
  for (const std::vector<Box>& level : op.anchors)
    all.insert(all.end(), level.begin(), level.end());
  const Buffer anchors = site.queue.stream().gpu().place(all.data(), all.size() * sizeof(Box));
  return [op, anchors](const Signature& signature) {
    return own_step(op, signature, reinterpret_cast<const Box*>(anchors.data()));
  };
}

Kernel make_kernel(const BestAnchors& op, const Site& site) {
  return kernel_with_anchors(op, site);
}
Kernel make_kernel(const Proposals& op, const Site& site) { return kernel_with_anchors(op, site); }

// Without a bound, each image of a batch would need room for the regions of all.
Kernel make_kernel(const BatchedNms& op, const Site& site) {
  const int producer = site.graph.producers()[site.node.inputs[2]];
  const auto* proposals =
      producer >= 0 ? std::get_if<Proposals>(&site.graph.nodes[producer].op) : nullptr;
  const int64_t most_regions = proposals != nullptr ? proposals->post_nms_top_n : INT_MAX;
  return [op, most_regions](const Signature& signature) {
    return own_step(op, signature, most_regions);
  };
}

// The host has all that these read.
Kernel make_kernel(const NonZero& op, const Site& /*site*/) {
  return [op](const Signature&) { return host_step(op); };
}
Kernel make_kernel(const ShapeOf& op, const Site& /*site*/) {
  return [op](const Signature&) { return host_step(op); };
}

// The passes spell this out wherever they know its input's rank.
Kernel make_kernel(const Quantize& op, const Site& /*site*/) {
  return [op](const Signature&) { return host_step(op); };
}

// The executor runs these itself.
Kernel make_kernel(const If& /*op*/, const Site& /*site*/) { return {}; }
Kernel make_kernel(const Loop& /*op*/, const Site& /*site*/) { return {}; }

}  // namespace

Kernel make_roi_align(const RoiAlign& op) {
  return [op](const Signature& signature) { return own_step(op, signature); };
}

Kernel make_kernel(const Site& site) {
  const Kernel kernel =
      std::visit([&](const auto& op) { return make_kernel(op, site); }, site.node.op);
  return [kernel](const Signature& signature) {
    for (const Types* types : {&signature.inputs, &signature.outputs}) {
      for (const TensorType& type : *types) {
        if (type.elements() <= INT_MAX) continue;
        fail(Code::kTooLarge, to_string(type),
             " has too many elements for the GPU's kernels; lower max_size");
      }
    }
    return kernel(signature);
  };
}

}  // namespace boxcar::cuda
