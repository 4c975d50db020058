#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace boxcar {

struct Operands;

struct OperatorInfo {
  std::string name;    ///< The layer, such as "backbone.body.conv1".
  std::string op;      ///< With what was fused into it, such as "Conv+Add+Relu".
  std::string kernel;  ///< Such as "winograd4x3:avx2" or "onednn:jit:avx2".
  std::string output;  ///< The first output's type.
};

struct OperatorProfile {
  OperatorInfo info;  ///< As of the first run.
  int64_t runs = 0;
  double seconds = 0;             ///< Over all runs.
  double multiply_adds = 0;       ///< Over all runs, as the direct algorithm would do them.
  double multiply_adds_done = 0;  ///< As the kernel did them.
};

/// Adds up time per operator over the runs of one model. Not thread-safe.
class Profiler {
 public:
  void record(size_t node, const OperatorInfo& info, double seconds, double multiply_adds,
              double done) {
    const auto [place, is_new] = places_.emplace(node, operators_.size());
    OperatorProfile& profile = is_new ? operators_.emplace_back() : operators_[place->second];
    if (profile.runs++ == 0) profile.info = info;
    profile.seconds += seconds;
    profile.multiply_adds += multiply_adds;
    profile.multiply_adds_done += done;
  }

  /// May be empty. After each step it sees the node's tensors, in the backend's memory.
  std::function<void(size_t node, const Operands&)> watch;

  /// In running order.
  const std::vector<OperatorProfile>& operators() const { return operators_; }

 private:
  std::vector<OperatorProfile> operators_;
  std::map<size_t, size_t> places_;
};

}  // namespace boxcar
