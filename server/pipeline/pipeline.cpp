#include "server/pipeline/pipeline.h"

#include <future>
#include <mutex>
#include <utility>

#include "engine/batching/scheduler.h"
#include "server/pipeline/machine.h"
#include "server/pipeline/stages.h"
#include "server/pipeline/warm_up.h"
#include "server/pipeline/worker.h"

namespace boxcar {
namespace {

/// A request as the scheduler sees it.
struct RequestJob final : Job {
  void prepare() override { decode(task); }

  void finish(std::optional<Error> error) noexcept override {
    Reply reply = std::move(task.reply);
    if (error) reply = {std::move(reply.model), std::move(reply.id), std::move(error)};
    task = {};  // The budget already counts its memory as free.
    Timings& times = reply.timings;
    times.total = steady_now() - arrival;
    if (!reply.error) {
      times.queue =
          times.total - times.decode - times.preprocess - times.inference - times.postprocess;
    }
    if (observer->on_reply) observer->on_reply(reply);
    std::exchange(done, nullptr)(std::move(reply));
  }

  const TimePoint arrival = steady_now();
  Task task;
  Pipeline::Callback done;
  const PipelineObserver* observer = nullptr;
};

}  // namespace

struct Pipeline::State {
  enum class Phase { kStarting, kReady, kClosed };

  void run(std::span<const JobHandle> jobs, const Lease& lease);
  Scheduler* started_scheduler() const {
    const std::lock_guard lock(mutex);
    return scheduler.get();
  }

  PipelineOptions options;
  PipelineObserver observer;

  mutable std::mutex mutex;
  Phase phase = Phase::kStarting;
  // start() sets these once, under the mutex.
  std::vector<ModelHandle> models;
  Resources resources;
  std::vector<int> cpus;
  std::vector<Worker> workers;
  std::unique_ptr<Scheduler> scheduler;  ///< Last, since its threads use the rest.
};

Pipeline::Pipeline(const PipelineOptions& options, PipelineObserver observer)
    : state_(std::make_unique<State>()) {
  state_->options = options;
  state_->observer = std::move(observer);
}

Pipeline::~Pipeline() { stop(); }

// A request's way: admit, here; RequestJob::prepare decodes; State::run takes it from a batch to
// boxes; RequestJob::finish replies.
void Pipeline::submit(Request request, Callback done) {
  const auto job = std::make_shared<RequestJob>();
  job->done = std::move(done);
  job->observer = &state_->observer;
  Task& task = job->task;
  task.reply.id = std::move(request.id);
  task.request = std::move(request);
  const std::optional<Error> refusal = error_of([&] {
    task.model = find_model(task.request.model);
    task.reply.model = task.model->name;
    job->spec = admit(task, state_->options, state_->resources);
    state_->scheduler->submit(job, std::exchange(task.request.cancelled, {}));
  });
  if (refusal) job->finish(refusal);
}

void Pipeline::State::run(std::span<const JobHandle> jobs, const Lease& lease) {
  Worker& worker = workers[lease.worker];
  worker.move_to(lease, cpus);
  if (const auto* chore = dynamic_cast<const Chore*>(jobs.front().get())) {
    return chore->run(worker.arena, lease.threads());
  }

  std::vector<Task*> tasks;
  for (const JobHandle& job : jobs) tasks.push_back(&static_cast<RequestJob&>(*job).task);
  run_batch(tasks, worker.arena, lease.threads());
  for (Task* task : tasks) map_back(*task);
  if (observer.on_batch)
    observer.on_batch(tasks.front()->model->name, static_cast<int>(tasks.size()));
}

Reply Pipeline::detect(Request request) {
  const auto promise = std::make_shared<std::promise<Reply>>();
  std::future<Reply> reply = promise->get_future();
  submit(std::move(request), [promise](Reply answer) { promise->set_value(std::move(answer)); });
  return reply.get();
}

void Pipeline::start(std::vector<ModelHandle> models) {
  require(!models.empty(), "there is no model to serve");
  State& state = *state_;
  {
    const std::lock_guard lock(state.mutex);
    if (state.phase == State::Phase::kClosed) return;
    if (state.scheduler) fail(Code::kInternal, "the pipeline has been started already");
    const PipelineOptions& options = state.options;
    state.models = std::move(models);
    state.resources = {options.threads > 0 ? options.threads : available_cores(),
                       options.max_memory > 0 ? options.max_memory : default_memory_budget(),
                       !state.models.front()->device->backend->on_host()};
    Scheduler::Hooks hooks{
        .run = [&state](auto jobs, const Lease& lease) { state.run(jobs, lease); },
        .release = [&state](int worker) { state.workers[worker].arena.release(); }};
    state.scheduler = std::make_unique<Scheduler>(options.batching, state.resources, hooks);
    if (!state.resources.offloads) state.cpus = cpus_to_lend(state.resources.cores);
    state.workers.resize(state.scheduler->shares().workers());
  }
  if (state.options.warm_up) {
    for (const ModelHandle& model : state.models) warm_up(model, *state.scheduler, state.resources);
  }
  const std::lock_guard lock(state.mutex);
  if (state.phase == State::Phase::kStarting) state.phase = State::Phase::kReady;
}

void Pipeline::close() {
  const std::lock_guard lock(state_->mutex);
  state_->phase = State::Phase::kClosed;
  if (state_->scheduler) state_->scheduler->close();
}

bool Pipeline::drain(TimePoint until) {
  close();
  Scheduler* scheduler = state_->started_scheduler();
  return scheduler == nullptr || scheduler->wait_until_idle(until);
}

void Pipeline::stop() {
  close();
  if (Scheduler* scheduler = state_->started_scheduler()) scheduler->stop();
}

bool Pipeline::ready() const {
  const std::lock_guard lock(state_->mutex);
  return state_->phase == State::Phase::kReady;
}

std::vector<ModelHandle> Pipeline::models() const {
  const std::lock_guard lock(state_->mutex);
  return state_->models;
}

ModelHandle Pipeline::find_model(std::string_view name) const {
  const std::lock_guard lock(state_->mutex);
  if (state_->phase == State::Phase::kStarting) {
    fail(Code::kUnavailable, "the server is still loading its models; retry shortly");
  }
  if (state_->phase == State::Phase::kClosed) {
    fail(Code::kUnavailable, "the server is stopping; retry, or try another replica");
  }
  const std::vector<ModelHandle>& models = state_->models;
  if (name.empty() && models.size() == 1) return models.front();
  for (const ModelHandle& model : models) {
    if (model->name == name) return model;
  }
  std::vector<std::string> names;
  names.reserve(models.size());
  for (const ModelHandle& model : models) names.push_back(quote(model->name));
  require(!name.empty(), "several models are loaded, so name one of ", join_some(names));
  fail(Code::kNotFound, "no model is named ", quote(name), "; the server has ", join_some(names));
}

const PipelineOptions& Pipeline::options() const { return state_->options; }

SchedulerGauges Pipeline::gauges() const {
  const Scheduler* scheduler = state_->started_scheduler();
  return scheduler == nullptr ? SchedulerGauges() : scheduler->gauges();
}

}  // namespace boxcar
