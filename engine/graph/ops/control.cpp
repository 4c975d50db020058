#include "engine/graph/ops/control.h"

#include "engine/base/error.h"

namespace boxcar {

Types If::infer(const Types& /*inputs*/) const {
  fail(Code::kInternal, "only a run gives its shapes");
}

Types Loop::infer(const Types& inputs) const { return If{}.infer(inputs); }

}  // namespace boxcar
