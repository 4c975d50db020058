#include "server/pipeline/pipeline.h"

#include <malloc.h>

#include <future>
#include <mutex>
#include <set>
#include <utility>

#include "engine/batching/scheduler.h"
#include "server/pipeline/chore.h"
#include "server/pipeline/machine.h"
#include "server/pipeline/model_job.h"
#include "server/pipeline/model_table.h"
#include "server/pipeline/tiled_request.h"
#include "server/pipeline/worker.h"

namespace boxcar {
namespace {

/// A request that is one job.
class RequestJob final : public ModelJob {
 public:
  RequestJob(JobContext& context, Replier replier)
      : ModelJob(context), replier_(std::move(replier)) {}

  Replier& replier() { return replier_; }
  void finish(std::optional<Error> error) noexcept override {
    replier_.send(end(), std::move(error));
  }

 private:
  void load() override { task.model->decode(task); }

  Replier replier_;
};

}  // namespace

struct Pipeline::State {
  enum class Phase { kStarting, kReady, kClosed };

  void run(std::span<const JobHandle> jobs, const Lease& lease);
  Scheduler* started_scheduler() const {
    const std::lock_guard lock(mutex);
    return scheduler.get();
  }
  /// For the thread that changes the models.
  size_t memory_budget() const {
    return options.max_memory > 0
               ? options.max_memory
               : default_memory_budget(bytes_without_models + models.host_bytes());
  }
  void warm(const ModelHandle& model);
  void announce(const std::string& name, const Model* model);

  PipelineOptions options;
  PipelineObserver observer;

  mutable std::mutex mutex;
  Phase phase = Phase::kStarting;
  ModelTable models;
  std::set<std::string>
      proven;  ///< The names whose model has run. For the thread that changes them.
  // prepare() sets these once, under the mutex.
  size_t bytes_without_models = 0;
  Resources resources;
  std::vector<int> cpus;
  std::vector<Worker> workers;
  JobContext job_context{options, resources};
  std::unique_ptr<Scheduler> scheduler;  ///< Last, since its threads use the rest.
};

Pipeline::Pipeline(const PipelineOptions& options, PipelineObserver observer)
    : state_(std::make_unique<State>()) {
  state_->options = options;
  state_->observer = std::move(observer);
}

Pipeline::~Pipeline() { stop(); }

// A request's way: admit, here; ModelJob::measure plans a new shape; ModelJob::prepare decodes;
// State::run takes it from a batch to boxes; RequestJob::finish replies. One with tiles is a job
// for each tile instead.
void Pipeline::submit(Request request, Callback done) {
  const auto job =
      std::make_shared<RequestJob>(state_->job_context, Replier(std::move(done), state_->observer));
  Task& task = job->task;
  task.reply.id = std::move(request.id);
  task.reply.call = std::move(request.call);
  task.request = std::move(request);
  const std::optional<Error> refusal = error_of([&] {
    task.model = task.request.pinned ? task.request.pinned : find_model(task.request.model);
    task.reply.model = task.model->name;
    task.reply.version = task.model->version;
    task.reply.details = task.model->info().details;
    if (task.reply.details.masks != MaskKind::kNone) task.reply.masks = task.request.options.masks;
    if (start_in_tiles(task, state_->job_context, job->replier())) return;
    job->spec = task.model->admit(task, state_->options, state_->resources);
    ModelJob::submit(job);
  });
  if (refusal) job->finish(refusal);
}

std::shared_ptr<void> Pipeline::reserve(size_t bytes) {
  Scheduler* scheduler = state_->started_scheduler();
  if (scheduler == nullptr) fail(Code::kUnavailable, "the server is still loading its models");
  return scheduler->reserve({.bytes = bytes});
}

void Pipeline::State::run(std::span<const JobHandle> jobs, const Lease& lease) {
  Worker& worker = workers[lease.worker];
  worker.move_to(lease, cpus);
  worker.arena.heap_limit = ~size_t{0};
  if (const auto* chore = dynamic_cast<const Chore*>(jobs.front().get())) {
    return chore->run(worker.arena, lease);
  }

  std::vector<Task*> tasks;
  for (const JobHandle& job : jobs) tasks.push_back(&static_cast<ModelJob&>(*job).task);
  const Model& model = *tasks.front()->model;
  model.run(tasks, {worker.arena, options, lease.threads(), lease.worker, resources.memory});
  if (observer.on_batch) observer.on_batch(model.name, static_cast<int>(tasks.size()));
}

Reply Pipeline::refuse(const Request& request, const Error& error) const {
  Reply reply{.id = request.id, .call = request.call, .error = error};
  if (request.pinned) {
    reply.model = request.pinned->name;
    reply.version = request.pinned->version;
  }
  if (state_->observer.on_reply) state_->observer.on_reply(reply);
  return reply;
}

std::future<Reply> Pipeline::submit(Request request) {
  const auto promise = std::make_shared<std::promise<Reply>>();
  std::future<Reply> reply = promise->get_future();
  submit(std::move(request), [promise](Reply answer) { promise->set_value(std::move(answer)); });
  return reply;
}

void Pipeline::start(const std::vector<ModelHandle>& models) {
  require(!models.empty(), "there is no model to serve");
  prepare(models.front()->devices, models);
  open();
}

void Pipeline::prepare(const std::vector<DeviceHandle>& devices,
                       const std::vector<ModelHandle>& models) {
  State& state = *state_;
  {
    const std::lock_guard lock(state.mutex);
    if (state.phase == State::Phase::kClosed) return;
    if (state.scheduler) fail(Code::kInternal, "the pipeline has been started already");
    const PipelineOptions& options = state.options;
    const int gpus = devices[0]->backend->on_host() ? 0 : static_cast<int>(devices.size());
    BatchingOptions batching = options.batching;
    if (batching.workers == 0) batching.workers = CoreShares::kWorkersOfADevice * gpus;
    require(batching.workers >= gpus, "--workers ", batching.workers, " would leave some of the ",
            gpus, " GPUs idle; give at least one for each, or leave it out");
    for (const ModelHandle& model : models) state.models.put(model);
    const size_t resident = resident_bytes();
    state.bytes_without_models = resident - std::min(resident, state.models.host_bytes());
    state.resources = {options.threads > 0 ? options.threads : available_cores(),
                       state.memory_budget(), gpus > 0};
    Scheduler::Hooks hooks{
        .run = [&state](auto jobs, const Lease& lease) { state.run(jobs, lease); },
        .release = [&state](int worker) { state.workers[worker].arena.release(); }};
    state.scheduler = std::make_unique<Scheduler>(batching, state.resources, hooks);
    state.job_context.scheduler = state.scheduler.get();
    if (!state.resources.offloads) state.cpus = cpus_to_lend(state.resources.cores);
    state.workers.resize(state.scheduler->shares().workers());
  }
  for (const ModelHandle& model : models) {
    state.warm(model);
    if (state.observer.on_model) state.observer.on_model(model->name, model.get());
  }
}

void Pipeline::open() {
  const std::lock_guard lock(state_->mutex);
  if (state_->phase == State::Phase::kStarting) state_->phase = State::Phase::kReady;
}

ModelHandle Pipeline::serve(const ModelHandle& model) {
  Scheduler* scheduler = state_->started_scheduler();
  if (scheduler == nullptr) fail(Code::kUnavailable, "the server is stopping");
  try {
    state_->warm(model);
  } catch (...) {
    scheduler->forget(model->key);
    throw;
  }
  std::unique_lock lock(state_->mutex);
  ModelHandle old = state_->models.put(model);
  lock.unlock();
  state_->announce(model->name, model.get());
  return old;
}

ModelHandle Pipeline::withdraw(std::string_view name) {
  std::unique_lock lock(state_->mutex);
  ModelHandle old = state_->models.remove(name);
  lock.unlock();
  if (old) state_->announce(old->name, nullptr);
  return old;
}

void Pipeline::State::warm(const ModelHandle& model) {
  if (!options.warm_up) return;
  const std::optional<Error> error = model->warm_up(*scheduler, resources);
  if (!error) {
    proven.insert(model->name);
    return;
  }
  require(!proven.contains(model->name),
          "it fails on made-up inputs, which the version being served ", "does not (",
          error->what(), "); if that is as it should be, unload that one first");
  log_warning(
      cat(model->name, ": not warmed up, since it fails on made-up inputs: ", error->what()));
}

void Pipeline::State::announce(const std::string& name, const Model* model) {
  if (model == nullptr) proven.erase(name);
  scheduler->set_memory_budget(memory_budget());
  if (observer.on_model) observer.on_model(name, model);
}

void Pipeline::retire(ModelHandle& model) {
  if (model.use_count() > 1) return;
  state_->scheduler->forget(model->key);
  // A successor is about to need the same arenas.
  const std::vector<ModelHandle> left = models();
  if (std::ranges::count(left, model->name, &Model::name) == 0)
    state_->scheduler->release_workspaces();
  model.reset();
  malloc_trim(0);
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
  return state_->models.all();
}

ModelHandle Pipeline::find_model(std::string_view name, std::string_view version) const {
  const std::lock_guard lock(state_->mutex);
  if (state_->phase == State::Phase::kStarting) {
    fail(Code::kUnavailable, "the server is still loading its models; retry shortly");
  }
  if (state_->phase == State::Phase::kClosed) {
    fail(Code::kUnavailable, "the server is stopping; retry, or try another replica");
  }
  return state_->models.find(name, version);
}

const PipelineOptions& Pipeline::options() const { return state_->options; }

SchedulerGauges Pipeline::gauges() const {
  const Scheduler* scheduler = state_->started_scheduler();
  return scheduler == nullptr ? SchedulerGauges() : scheduler->gauges();
}

}  // namespace boxcar
