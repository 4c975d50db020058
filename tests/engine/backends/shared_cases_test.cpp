#include <set>

#include "tests/engine/backends/against_reference.h"

namespace boxcar {
namespace {

using SharedCases = AgainstReference;

TEST_F(SharedCases, HoldOnTheCpu) {
  for (const Case& test : all_cases()) check_on_cpu(test);
}

TEST_F(SharedCases, CoverEveryOperatorThatHasAKernel) {
  std::set<size_t> covered = {Op(If{}).index(), Op(Loop{}).index()};
  for (const Case& test : all_cases()) covered.insert(test.op.index());
  EXPECT_EQ(covered.size(), std::variant_size_v<Operators>);
}

}  // namespace
}  // namespace boxcar
