#include "engine/batching/memory_ledger.h"

#include <algorithm>

namespace boxcar {

size_t MemoryLedger::reserved() const {
  size_t total = job_bytes_;
  for (const Workspace& workspace : workspaces_) total += workspace.bytes;
  return total;
}

size_t MemoryLedger::workspace_in_use() const {
  size_t total = 0;
  for (const Workspace& workspace : workspaces_) total += workspace.in_use ? workspace.bytes : 0;
  return total;
}

void MemoryLedger::check_size(const JobSpec& job) const {
  if (job.bytes > budget_ || job.workspace > budget_ - job.bytes) {
    fail(Code::kTooLarge, "the request needs ", format_bytes(job.bytes + job.workspace),
         " of memory, and the whole budget is ", format_bytes(budget_),
         "; use a smaller input, or raise --max-memory");
  }
}

bool MemoryLedger::has_room(const JobSpec& job) const {
  const size_t to_run =
      std::max({workspace_in_use(), job.workspace, needs_.empty() ? 0 : *needs_.rbegin()});
  return job.bytes <= left_by_jobs() && to_run <= left_by_jobs() - job.bytes;
}

void MemoryLedger::add(const JobSpec& job) {
  job_bytes_ += job.bytes;
  needs_.insert(job.workspace);
}

void MemoryLedger::remove(const JobSpec& job) {
  job_bytes_ -= job.bytes;
  needs_.erase(needs_.find(job.workspace));
}

size_t MemoryLedger::workspace_limit() const { return std::min(left_by_jobs(), budget_ / 4 * 3); }

size_t MemoryLedger::workspace_room() const {
  return workspace_limit() - std::min(workspace_limit(), workspace_in_use());
}

void MemoryLedger::start_batch(int worker, size_t workspace) {
  workspaces_[worker] = {std::max(workspaces_[worker].bytes, workspace), true};
}

std::vector<int> MemoryLedger::reclaim(bool all) {
  std::vector<int> workers;
  // The last first, since they are the least used.
  for (int worker = static_cast<int>(workspaces_.size()) - 1; worker >= 0; --worker) {
    if (!all && reserved() <= budget_) break;
    Workspace& workspace = workspaces_[worker];
    if (workspace.in_use || workspace.bytes == 0) continue;
    workspace.bytes = 0;
    workers.push_back(worker);
  }
  return workers;
}

}  // namespace boxcar
