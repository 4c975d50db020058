#include "engine/backends/cuda/library_calls.h"

#include <mutex>

#include "engine/base/error.h"
#include "engine/base/lru_cache.h"

namespace boxcar::cuda {
namespace {

/// A few dozen for each shape of a model.
constexpr size_t kMostPlans = 8192;

struct SharedPlan {
  std::mutex mutex;
  std::unique_ptr<LibraryPlan> plan;
};

const char* library_of(const Convolution& /*problem*/) { return "cuDNN"; }
const char* library_of(const Product& /*problem*/) { return "cuBLASLt"; }
Precision precision_of(const Convolution& problem) { return problem.precision; }
Precision precision_of(const Product& problem) { return problem.a.precision; }

// Whether the tensor cores could take it: they multiply half precision, in eights.

bool suits_tensor_cores(const Convolution& problem) {
  return problem.precision != Precision::kF32 && problem.input.extents[1] % 8 == 0 &&
         problem.input.extents[1] == problem.weights.extents[1];
}

bool suits_tensor_cores(const Product& problem) {
  return problem.a.precision != Precision::kF32 &&
         std::min(problem.d.rows, problem.d.columns) >= 64 &&
         (problem.a.leading | problem.b.leading | problem.d.leading) % 8 == 0;
}

template <class Problem>
std::shared_ptr<SharedPlan> entry_for(const Gpu& gpu, const Problem& problem) {
  // Never destroyed: by then the libraries may be gone.
  static auto& plans =
      *new LruCache<std::pair<int, Problem>, std::shared_ptr<SharedPlan>>(kMostPlans);
  return plans.get({gpu.index, problem}, std::make_shared<SharedPlan>);
}

/// Calls `use` on the problem's plan, which no other thread has meanwhile. `stream` may be null.
template <class Problem, class Use>
bool with_plan(Gpu& gpu, Stream* stream, const Problem& problem, const Use& use) {
  const std::shared_ptr<SharedPlan> shared = entry_for(gpu, problem);
  const std::lock_guard lock(shared->mutex);
  if (!shared->plan) {
    if (stream != nullptr) stream->refuse_capture();
    gpu.use();
    shared->plan = make_library_plan(gpu, problem);
    if (suits_tensor_cores(problem) && !shared->plan->on_tensor_cores) ++gpu.slow_plans;
  }
  if (stream != nullptr) stream->keep(shared);
  return use(*shared->plan);
}

}  // namespace

template <class Problem>
bool plan_call(Gpu& gpu, const Problem& problem) {
  return with_plan(gpu, nullptr, problem, [](const LibraryPlan& plan) { return plan.has_kernel; });
}

template <class Problem>
bool enqueue_call(LibraryState& state, const Problem& problem, const Addresses& addresses) {
  Stream& stream = state.stream;
  return with_plan(stream.gpu(), &stream, problem, [&](LibraryPlan& plan) {
    bool done = false;
    if (plan.has_kernel) {
      stream.call_library([&] { done = plan.enqueue(state, addresses); });
      if (!plan.has_kernel && suits_tensor_cores(problem)) ++stream.gpu().slow_plans;
    }
    if (done || problem.epilogue != Epilogue()) return done;
    fail(Code::kUnsupported, library_of(problem), " has no kernel for this layer in ",
         to_string(precision_of(problem)), " (", plan.refusal,
         "); try another --precision, or --device cpu");
  });
}

template bool plan_call(Gpu&, const Convolution&);
template bool plan_call(Gpu&, const Product&);
template bool enqueue_call(LibraryState&, const Convolution&, const Addresses&);
template bool enqueue_call(LibraryState&, const Product&, const Addresses&);

}  // namespace boxcar::cuda
