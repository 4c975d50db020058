#pragma once

#include <functional>
#include <future>

#include "engine/batching/scheduler.h"
#include "server/pipeline/model.h"

namespace boxcar {

using ChoreWork = std::function<void(Arena&, const Lease&)>;

/// Work that a worker does for no request.
struct Chore final : Job {
  void prepare() override {}
  void finish(std::optional<Error> error) noexcept override { done.set_value(std::move(error)); }

  ChoreWork run;
  std::promise<std::optional<Error>> done;
};

/// Readies the worker that takes lone requests, in a fraction of a request's time: starts its team,
/// faults in an arena for a usual photo, and gives the scheduler a first run time. On a GPU it
/// readies every worker. Fails if the model cannot take such a photo.
///
/// A graph of plain tensors runs on made-up ones. It may refuse those, such as an index, and take
/// real ones, so that error is returned.
std::optional<Error> warm_up(const ModelHandle& model, Scheduler& scheduler,
                             const Resources& resources);

}  // namespace boxcar
