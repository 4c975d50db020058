#include "server/pipeline/warm_up.h"

#include <thread>
#include <utility>
#include <vector>

#include "engine/base/arithmetic.h"
#include "server/pipeline/tensor_stages.h"

namespace boxcar {
namespace {

constexpr Size kUsualPhoto = {.height = 480, .width = 640};
// On the CPU, the run has a sixteenth of that photo's pixels, if the graph takes that.
constexpr int kShrink = 4;
/// A busy server may have no memory for a chore.
constexpr int kMostTries = 600;
constexpr std::chrono::milliseconds kBetweenTries{100};

/// Several `copies` go to as many workers, unless one is done before the next is taken.
std::optional<Error> try_chore(Scheduler& scheduler, const JobSpec& spec, const ChoreWork& run,
                               int copies) {
  std::vector<std::future<std::optional<Error>>> ends;
  std::optional<Error> error = error_of([&] {
    for (int copy = 0; copy < copies; ++copy) {
      const auto chore = std::make_shared<Chore>();
      chore->spec = spec;
      chore->spec.priority = kHighestPriority;
      chore->spec.is_chore = true;
      chore->spec.shape += copy;  // So that they make no batch.
      chore->run = run;
      auto end = chore->done.get_future();
      scheduler.submit(chore);
      ends.push_back(std::move(end));
    }
  });
  if (!ends.empty()) error.reset();  // There may be memory for only some.
  for (auto& end : ends) {
    if (std::optional<Error> own = end.get()) error = std::move(own);
  }
  return error;
}

void do_chore(Scheduler& scheduler, const JobSpec& spec, const ChoreWork& run, int copies = 1) {
  for (int tries = 1;; ++tries) {
    const std::optional<Error> error = try_chore(scheduler, spec, run, copies);
    if (!error) return;
    const bool is_busy =
        error->code() == Code::kResourceExhausted && scheduler.gauges().running > 0;
    if (!is_busy || tries == kMostTries) throw Error(*error);
    std::this_thread::sleep_for(kBetweenTries);
  }
}

std::optional<Error> warm_up_graph(const Model& model, Scheduler& scheduler,
                                   const Resources& resources) {
  const std::vector<Tensor> inputs = model.graph->example();
  const auto run = [&](Arena& arena, const Lease& lease) {
    model.copy_for(lease.worker).graph->run({&inputs, 1}, lease.threads(), arena);
  };
  auto error = error_of([&] { do_chore(scheduler, job_for(model, inputs, resources), run); });
  if (!error || error->code() == Code::kUnavailable) return std::nullopt;
  if (error->code() == Code::kInvalidArgument) return error;
  fail(error->code(), "model ", quote(model.name), " cannot run: ", error->what());
}

}  // namespace

std::optional<Error> warm_up(const ModelHandle& model, Scheduler& scheduler,
                             const Resources& resources) {
  if (model->graph) return warm_up_graph(*model, scheduler, resources);
  const auto detector = [&](const Lease& lease) {
    return model->copy_for(lease.worker).detector.get();
  };
  const std::optional<Error> error = error_of([&] {
    const Recipe recipe = model->recipes->make(kUsualPhoto);
    const Size usual = recipe.padded;
    JobSpec spec = job_for(*model, recipe, resources);

    // Under no model's name, since its time says nothing of a run.
    JobSpec faulting = spec;
    faulting.model.clear();
    do_chore(scheduler, faulting, [&](Arena& arena, const Lease& lease) {
      detector(lease)->reserve(usual, lease.threads(), arena);
    });

    const int shrink = model->info().takes_any_size && !resources.offloads ? kShrink : 1;
    const Size small = {static_cast<int>(ceil_div(usual.height, shrink)),
                        static_cast<int>(ceil_div(usual.width, shrink))};
    spec.size = static_cast<double>(small.height) * small.width;
    spec.shape = 0;
    const auto run = [&](Arena& arena, const Lease& lease) {
      detector(lease)->detect({small, {{small, model->info().score_threshold}}, lease.threads()},
                              Detector::fill_with_noise, arena);
    };
    // On a GPU, each worker's first run starts the libraries, and its second records a graph.
    for (int untimed = resources.offloads ? 2 : 0; untimed > 0; --untimed) {
      do_chore(scheduler, faulting, run, scheduler.shares().workers());
    }
    do_chore(scheduler, spec, run);
  });
  if (error && error->code() != Code::kUnavailable) {
    fail(error->code(), "model ", quote(model->name),
         " cannot run on a 640x480 image: ", error->what());
  }
  return std::nullopt;
}

}  // namespace boxcar
