#include "engine/backends/cpu/kernels.h"

#include <utility>

#include "engine/backends/cpu/layouts.h"
#include "engine/backends/reference/reference_backend.h"
#include "engine/base/text.h"

namespace boxcar::cpu {

std::string Loops::name(std::string_view algorithm) const {
  return cat(algorithm, ':', to_string(set));
}

host::Spread on_threads() { return {parallel_ranges<host::Spread::Body>}; }

Kernel plain_kernel(const Op& op) {
  return [op](const Signature&) { return reference_step(op); };
}

Step host_step(const Op& op, const Signature& signature) {
  Step step = reference_step(op, on_threads());
  step.kernel = "strided";
  step.only_renames = only_renames(op, signature);
  if (op.traits().reuses == Reuses::kInPlace) step.may_overwrite = 0;
  return step;
}

Kernel host_kernel(const Op& op) {
  const Kernel kernel = [op](const Signature& signature) { return host_step(op, signature); };
  const Reads first = op.traits().reads(0);
  const bool needs_plain =
      first == Reads::kPlainFeatures || first == Reads::kTable || first == Reads::kShape;
  return needs_plain ? in_layout(Layout::kPlain, op, kernel) : kernel;
}

Kernel channels_last_kernel(const Op& op, Kernel kernel) {
  return in_layout(Layout::kChannelsLast, op, std::move(kernel));
}

Kernel fixed_kernel(Step step) {
  return [step = std::move(step)](const Signature&) { return step; };
}

}  // namespace boxcar::cpu
