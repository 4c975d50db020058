#pragma once

#include <gtest/gtest.h>

#include "tests/support/difference.h"
#include "tests/support/random.h"

namespace boxcar {

inline ::testing::AssertionResult are_close(const Tensor& actual, const Tensor& expected,
                                            float tolerance = 1e-5F) {
  const std::string found = difference(actual, expected, tolerance);
  return found.empty() ? ::testing::AssertionSuccess() : ::testing::AssertionFailure() << found;
}

}  // namespace boxcar
