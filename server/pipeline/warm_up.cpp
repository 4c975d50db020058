#include "server/pipeline/warm_up.h"

#include <random>
#include <utility>

#include "engine/base/arithmetic.h"
#include "server/pipeline/stages.h"

namespace boxcar {
namespace {

constexpr Size kUsualPhoto = {.height = 480, .width = 640};
// The run has a sixteenth of that photo's pixels, if the graph takes that.
constexpr int kShrink = 4;

void do_chore(Scheduler& scheduler, JobSpec spec, std::function<void(Arena&, int)> run) {
  const auto chore = std::make_shared<Chore>();
  chore->spec = std::move(spec);
  chore->run = std::move(run);
  auto done = chore->done.get_future();
  scheduler.submit(chore);
  if (const std::optional<Error> error = done.get()) fail(error->code(), error->what());
}

/// So that the stages after the proposals have work to do.
void fill_with_noise(const TensorView& images) {
  std::minstd_rand random;
  std::uniform_real_distribution<float> noise(-2, 2);
  for (float& value : images.values<float>()) value = noise(random);
}

}  // namespace

void warm_up(const ModelHandle& model, Scheduler& scheduler, const Resources& resources) {
  const Detector& detector = *model->detector;
  const std::optional<Error> error = error_of([&] {
    const Recipe recipe = model->recipes.make(kUsualPhoto);
    const Size usual = recipe.padded;
    JobSpec spec = job_for(*model, recipe, resources);

    // Under no model's name, since its time says nothing of a run.
    JobSpec faulting = spec;
    faulting.model.clear();
    do_chore(scheduler, faulting,
             [&](Arena& arena, int threads) { detector.reserve(usual, threads, arena); });

    const int shrink = model->info().takes_any_size ? kShrink : 1;
    const Size small = {static_cast<int>(ceil_div(usual.height, shrink)),
                        static_cast<int>(ceil_div(usual.width, shrink))};
    spec.size = static_cast<double>(small.height) * small.width;
    spec.shape = 0;
    do_chore(scheduler, spec, [&](Arena& arena, int threads) {
      detector.detect({small, {{small, model->info().score_threshold}}, threads}, fill_with_noise,
                      arena);
    });
  });
  if (error && error->code() != Code::kUnavailable) {
    fail(error->code(), "model ", quote(model->name),
         " cannot run on a 640x480 image: ", error->what());
  }
}

}  // namespace boxcar
