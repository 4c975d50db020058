#pragma once

#include <functional>
#include <future>

#include "engine/base/error.h"
#include "engine/batching/scheduler.h"
#include "engine/runtime/arena.h"

namespace boxcar {

using ChoreWork = std::function<void(Arena&, const Lease&)>;

/// Work that a worker does for no request.
struct Chore final : Job {
  void prepare() override {}
  void finish(std::optional<Error> error) noexcept override { done.set_value(std::move(error)); }

  ChoreWork run;
  std::promise<std::optional<Error>> done;
};

/// Waits until a worker has done it, and fails if it does. Several `copies` go to as many workers,
/// unless one is done before the next is taken.
void do_chore(Scheduler& scheduler, const JobSpec& spec, const ChoreWork& run, int copies = 1);

}  // namespace boxcar
