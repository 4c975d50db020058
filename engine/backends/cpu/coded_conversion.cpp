#include <utility>

#include "engine/backends/cpu/coded.h"
#include "engine/backends/cpu/rescaler.h"

namespace boxcar::cpu {
namespace {

/// Between a tensor's floats and its codes, in any layout.
class Conversion {
 public:
  Conversion(const Loops& loops, SharedGrid grid, const TensorType& type, Precision to)
      : grid_(std::move(grid)),
        stride_(grid_->stride_in(type)),
        to_codes_(to == Precision::kInt8),
        rescaler_(loops, Meaning::of(to_codes_ ? nullptr : grid_.get()), std::nullopt,
                  Activation::kNone, to_codes_ ? grid_.get() : nullptr) {}

  void operator()(const void* from, void* to, int64_t elements) const {
    if (stride_ == 1) return rescaler_.spread({from, nullptr, to}, elements);
    parallel_ranges(elements / stride_, kPieceFloats / stride_, [&](int64_t first, int64_t end) {
      for (int64_t run = first; run < end; ++run) convert_run(run, from, to);
    });
  }

 private:
  /// Elements of one channel that lie together.
  void convert_run(int64_t run, const void* from, void* to) const {
    const float scale = grid_->scale(run % grid_->channels());
    const auto zero = static_cast<float>(grid_->zero(run % grid_->channels()));
    for (int64_t i = run * stride_; i < (run + 1) * stride_; ++i) {
      if (to_codes_) {
        const float code = std::nearbyint(static_cast<const float*>(from)[i] / scale) + zero;
        static_cast<uint8_t*>(to)[i] = code > 0 ? static_cast<uint8_t>(std::min(code, 255.0F)) : 0;
      } else {
        const float code = static_cast<const uint8_t*>(from)[i];
        static_cast<float*>(to)[i] = (code - zero) * scale;
      }
    }
  }

  SharedGrid grid_;
  int64_t stride_;
  bool to_codes_;
  Rescaler rescaler_;
};

/// An operand that the kernel finds in scratch.
struct Stand {
  size_t index;
  Conversion convert;
  size_t offset = 0;
};

/// Of an operand whose first axis may be the node's rows.
int64_t live_elements_of(const TensorView& operand, const Operands& io) {
  const bool has_rows = io.live_rows != nullptr && operand.type.rank() > 0 &&
                        operand.type.rank() == io.outputs[0].type.rank() &&
                        operand.dim(0) == io.outputs[0].dim(0);
  return has_rows ? operand.type.elements() / operand.dim(0) * io.rows() : operand.type.elements();
}

Kernel in_precision(Precision precision, const Site& site, Kernel kernel) {
  std::vector<SharedGrid> input_grids;
  std::vector<SharedGrid> output_grids;
  for (const ValueId id : site.node.inputs) {
    const bool read = !reads_type_only(site.node.op, input_grids.size());
    input_grids.push_back(read ? site.graph.values[id].grid : nullptr);
  }
  for (const ValueId id : site.node.outputs) output_grids.push_back(site.graph.values[id].grid);

  return [=, loops = site.loops, kernel = std::move(kernel)](const Signature& given) {
    Signature wanted = given;
    const auto stands_for = [&](Types& types, const std::vector<SharedGrid>& grids, bool inputs) {
      std::vector<Stand> stands;
      for (size_t i = 0; i < types.size(); ++i) {
        if (!grids[i] || types[i].precision == precision) continue;
        const Precision own = std::exchange(types[i].precision, precision);
        stands.push_back({i, Conversion(loops, grids[i], types[i], inputs ? precision : own)});
      }
      return stands;
    };
    std::vector<Stand> inputs = stands_for(wanted.inputs, input_grids, true);
    std::vector<Stand> outputs = stands_for(wanted.outputs, output_grids, false);
    Step step = kernel(wanted);
    if (inputs.empty() && outputs.empty()) return step;

    const auto make_room = [&](Stand& stand, const TensorType& type) {
      stand.offset = round_up(static_cast<int64_t>(step.scratch_bytes), kAlignment);
      step.scratch_bytes = stand.offset + type.bytes();
    };
    for (Stand& stand : inputs) make_room(stand, wanted.inputs[stand.index]);
    for (Stand& stand : outputs) make_room(stand, wanted.outputs[stand.index]);
    step.only_renames = false;
    step.may_overwrite.reset();
    step.takes_part = {};
    step.run = [run = std::move(step.run), inputs, outputs, precision](const Operands& given) {
      Operands io = given;
      const auto move = [&](const Stand& stand, TensorView& view) {
        view.type.precision = precision;
        return std::exchange(view.data, io.scratch + stand.offset);
      };
      for (const Stand& stand : inputs) {
        TensorView& input = io.inputs[stand.index];
        const void* own = move(stand, input);
        stand.convert(own, input.data, live_elements_of(input, io));
      }
      for (const Stand& stand : outputs) move(stand, io.outputs[stand.index]);
      run(io);
      for (const Stand& stand : outputs) {
        const TensorView& output = io.outputs[stand.index];
        stand.convert(output.data, given.outputs[stand.index].data, live_elements_of(output, io));
      }
    };
    return step;
  };
}

}  // namespace

Kernel on_floats(const Site& site, Kernel kernel) {
  return in_precision(Precision::kF32, site, std::move(kernel));
}

Kernel on_codes(const Site& site, Kernel kernel) {
  return in_precision(Precision::kInt8, site, std::move(kernel));
}

// From floats to floats, by way of the codes.
Kernel make_kernel(const Quantize& op, const Site& site) {
  return [op, loops = site.loops](const Signature& signature) {
    const TensorType& type = signature.inputs[0];
    const auto run = [there = Conversion(loops, op.grid, type, Precision::kInt8),
                      back =
                          Conversion(loops, op.grid, type, Precision::kF32)](const Operands& io) {
      there(io.inputs[0].data, io.scratch, io.live_elements());
      back(io.scratch, io.outputs[0].data, io.live_elements());
    };
    return Step{loops.name("round"), run, static_cast<size_t>(type.elements()), 0};
  };
}

}  // namespace boxcar::cpu
