#include "server/pipeline/chore.h"

#include <thread>
#include <utility>
#include <vector>

#include "engine/base/error_of.h"

namespace boxcar {
namespace {

/// A busy server may have no memory for a chore.
constexpr int kMostTries = 600;
constexpr std::chrono::milliseconds kBetweenTries{100};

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

}  // namespace

void do_chore(Scheduler& scheduler, const JobSpec& spec, const ChoreWork& run, int copies) {
  for (int tries = 1;; ++tries) {
    const std::optional<Error> error = try_chore(scheduler, spec, run, copies);
    if (!error) return;
    const bool is_busy =
        error->code() == Code::kResourceExhausted && scheduler.gauges().running > 0;
    if (!is_busy || tries == kMostTries) throw Error(*error);
    std::this_thread::sleep_for(kBetweenTries);
  }
}

}  // namespace boxcar
