#include "engine/graph/op.h"

#include <array>
#include <utility>

#include "engine/base/error.h"

namespace boxcar {
namespace {

template <class Known>
Operators moved_from(void* known) {
  return Operators(std::in_place_type<Known>, std::move(*static_cast<Known*>(known)));
}

template <class... Ops>
constexpr auto movers_of(const std::variant<Ops...>* /*tag*/) {
  return std::array{&moved_from<Ops>...};
}

constexpr auto kMovers = movers_of(static_cast<const Operators*>(nullptr));

}  // namespace

Op::Op() = default;
Op::Op(size_t index, void* known) : Operators(kMovers[index](known)) {}
Op::Op(const Op& other) = default;
Op::Op(Op&& other) noexcept = default;
Op& Op::operator=(const Op& other) = default;
Op& Op::operator=(Op&& other) noexcept = default;
Op::~Op() = default;

Traits Op::traits() const {
  return std::visit([](const auto& known) -> Traits { return known.traits(); }, *this);
}

Types infer(const Op& op, Inputs inputs) {
  Types types;
  types.reserve(inputs.size());
  for (const TensorView& input : inputs) types.push_back(input.type);
  const auto rule = [&](const auto& known) -> Types {
    if constexpr (requires { known.infer(inputs); }) {
      return known.infer(inputs);
    } else {
      return known.infer(types);
    }
  };
  Types outputs = std::visit(rule, op);
  for (const TensorType& output : outputs) {
    require(output.shape.size() <= kMostAxes, "its result would have ", output.rank(), " axes");
    element_count(output.shape);
  }
  return outputs;
}

double multiply_adds(const Op& op, const Types& inputs, const Types& outputs) {
  const Effort::Count count = op.traits().effort.count;
  return count != nullptr ? count(inputs, outputs) : 0;
}

}  // namespace boxcar
