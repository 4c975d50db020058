#pragma once

#include <algorithm>
#include <cstddef>
#include <set>
#include <vector>

#include "engine/batching/job.h"

namespace boxcar {

/// Keeps jobs and workspaces together within a budget, and always leaves room to run any one job
/// that it has accepted. Not thread-safe.
class MemoryLedger {
 public:
  MemoryLedger(size_t budget, int workers) : budget_(budget), workspaces_(workers) {}

  size_t budget() const { return budget_; }
  /// Jobs that are accepted already stay so, even if they no longer fit.
  void set_budget(size_t budget) { budget_ = budget; }
  size_t reserved() const;

  /// Fails with kTooLarge if the job could never fit.
  void check_size(const JobSpec& job) const;
  bool has_room(const JobSpec& job) const;
  void add(const JobSpec& job);
  void remove(const JobSpec& job);

  /// What all running batches together should keep to. It leaves some room for arrivals.
  size_t workspace_limit() const;
  /// What is left of that for one more batch.
  size_t workspace_room() const;
  void start_batch(int worker, size_t workspace);
  void end_batch(int worker) { workspaces_[worker].in_use = false; }

  /// The idle workers that must give up their workspaces for the total to fit, or with `all`,
  /// that have any. They are counted as having done so.
  std::vector<int> reclaim(bool all = false);

 private:
  struct Workspace {
    size_t bytes = 0;
    bool in_use = false;
  };

  size_t workspace_in_use() const;
  size_t left_by_jobs() const { return budget_ - std::min(budget_, job_bytes_); }

  size_t budget_;
  size_t job_bytes_ = 0;
  std::multiset<size_t> needs_;  ///< Each accepted job's workspace.
  std::vector<Workspace> workspaces_;
};

}  // namespace boxcar
