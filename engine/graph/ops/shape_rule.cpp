#include "engine/graph/ops/shape_rule.h"

#include <algorithm>
#include <string>

#include "engine/base/error.h"

namespace boxcar {

void expect_inputs(const Types& inputs, size_t least, size_t most) {
  if (inputs.size() >= least && inputs.size() <= most) return;
  fail(Code::kInvalidArgument, "takes ", least, least == most ? "" : cat(" to ", most),
       " inputs, not ", inputs.size());
}

void expect(std::string_view role, const TensorType& type, const Shape& shape, DType dtype) {
  const auto fits = [](int64_t wanted, int64_t extent) {
    return wanted == kAny || wanted == extent;
  };
  if (type.dtype == dtype &&
      std::equal(shape.begin(), shape.end(), type.shape.begin(), type.shape.end(), fits)) {
    return;
  }
  std::vector<std::string> axes;
  for (const int64_t extent : shape) axes.push_back(extent == kAny ? "*" : cat(extent));
  fail(Code::kInvalidArgument, "its ", role, " should be ", to_string(dtype), '[', join(axes),
       "], but is ", to_string(type));
}

int64_t expect_rows(std::string_view role, const TensorType& type) {
  expect(role, type, Shape(std::max(type.rank(), 1), kAny));
  require(type.shape.back() > 0, "its ", role, " has empty rows");
  return type.shape.back();
}

}  // namespace boxcar
