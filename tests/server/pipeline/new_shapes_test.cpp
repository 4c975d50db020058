// A new shape is planned on a thread of the pipeline's, and never on the one that submits it.

#include <gmock/gmock.h>

#include <atomic>
#include <future>
#include <thread>

#include "engine/backends/backend.h"
#include "engine/graph/builder.h"
#include "server/pipeline/pipeline.h"
#include "server/pipeline/tensor_model.h"
#include "tests/server/pipeline/tiny_model.h"
#include "tests/support/tensors.h"

namespace boxcar {
namespace {

/// The CPU's backend, with a gate at which a test can hold the next plan.
class GatedBackend final : public Backend {
 public:
  TensorType input_type(TensorType type) const override {
    if (armed.exchange(false)) {
      const bool is_apart = std::this_thread::get_id() != tester_;
      entered.set_value(is_apart);
      if (is_apart) opened_.wait();
    }
    return cpu_->input_type(std::move(type));
  }
  void choose_storage(const Graph& graph, const Node& node, Signature& signature) const override {
    cpu_->choose_storage(graph, node, signature);
  }
  bool fuses(Activation activation) const override { return cpu_->fuses(activation); }
  std::vector<Kernel> compile(Graph& graph, int threads) const override {
    return cpu_->compile(graph, threads);
  }
  std::unique_ptr<Queue> open_queue(int threads, std::shared_ptr<void>& kept) const override {
    return cpu_->open_queue(threads, kept);
  }

  mutable std::atomic<bool> armed = false;
  mutable std::promise<bool> entered;  ///< Whether by another thread than the test's.
  std::promise<void> open;

 private:
  std::future<void> opened_ = open.get_future();
  std::thread::id tester_ = std::this_thread::get_id();
  std::shared_ptr<const Backend> cpu_ = open_devices()[0]->backend;
};

/// Takes f32[1, any].
ModelHandle tensor_model(const std::shared_ptr<const Backend>& backend) {
  GraphBuilder builder;
  const ValueId x = builder.input("x", f32({1, 64}));
  const ValueId y = builder.node("relu", Activate{Activation::kRelu}, {x});
  OnnxModel onnx;
  onnx.graph = std::move(builder).finish({y});
  onnx.inputs.push_back({"x", DType::kF32, Shape{1, kAny}});
  onnx.outputs.push_back({"y", DType::kF32, Shape{1, kAny}});
  std::vector<std::unique_ptr<const TensorGraph>> graphs;
  graphs.push_back(std::make_unique<const TensorGraph>(std::move(onnx), Settings(), backend, 1));
  return std::make_shared<const TensorModel>("tensors", 1, open_devices(), std::move(graphs));
}

/// The parameter is whether the model takes images.
class NewShapes : public testing::TestWithParam<bool> {
 protected:
  static constexpr int kKnown = 64;

  void SetUp() override {
    pipeline.start({GetParam() ? tiny_model("tiny", {}, backend) : tensor_model(backend)});
    ASSERT_FALSE(pipeline.detect(of_width(kKnown)).error);
  }
  void TearDown() override { backend->open = {}; }  // Frees the plan if the test has not.

  static Request of_width(int width) {
    Request request;
    if (GetParam()) {
      request.image.resize(size_t{3} * 64 * width);
      request.pixels = PixelLayout{width, 64};
    } else {
      request.tensors.emplace()["x"] = Tensor::zeros({1, width});
    }
    return request;
  }

  std::future<Reply> submit(Request request) {
    const auto promise = std::make_shared<std::promise<Reply>>();
    pipeline.submit(std::move(request),
                    [promise](Reply reply) { promise->set_value(std::move(reply)); });
    return promise->get_future();
  }

  /// Submits a new shape, and returns once its plan has begun.
  std::future<Reply> hold(const std::stop_token& cancelled = {}) {
    backend->armed = true;
    Request request = of_width(128);
    request.cancelled = cancelled;
    std::future<Reply> reply = submit(std::move(request));
    EXPECT_TRUE(backend->entered.get_future().get()) << "submit() made the plan itself";
    return reply;
  }

  static std::optional<Code> code_of(std::future<Reply> reply) {
    const std::optional<Error> error = reply.get().error;
    return error ? std::optional(error->code()) : std::nullopt;
  }

  const std::shared_ptr<GatedBackend> backend = std::make_shared<GatedBackend>();
  Pipeline pipeline{PipelineOptions{.threads = 2}};
};

TEST_P(NewShapes, APlanHoldsUpNeitherTheSubmitterNorAKnownShape) {
  auto held = hold();
  EXPECT_FALSE(pipeline.detect(of_width(kKnown)).error);
  EXPECT_EQ(pipeline.gauges().queued, 1);
  EXPECT_FALSE(pipeline.drain(steady_now()));
  backend->open.set_value();
  EXPECT_TRUE(pipeline.drain());
  EXPECT_EQ(code_of(std::move(held)), std::nullopt);
}

TEST_P(NewShapes, RequestsThatWaitForAPlanAreCancelledAndExpire) {
  std::stop_source stop;
  auto held = hold(stop.get_token());
  Request request = of_width(96);
  request.cancelled = stop.get_token();
  auto behind = submit(request);
  stop.request_stop();
  EXPECT_EQ(code_of(std::move(behind)), Code::kCancelled);

  request = of_width(96);
  request.deadline = after(steady_now(), Seconds(0.05));
  EXPECT_EQ(code_of(submit(request)), Code::kDeadlineExceeded);
  backend->open.set_value();
  EXPECT_EQ(code_of(std::move(held)), Code::kCancelled);
}

TEST_P(NewShapes, StoppingAnswersThemAll) {
  auto held = hold();
  auto behind = submit(of_width(96));
  const std::jthread stopper([this] { pipeline.stop(); });
  EXPECT_EQ(code_of(std::move(behind)), Code::kUnavailable);
  backend->open.set_value();
  EXPECT_EQ(code_of(std::move(held)), Code::kUnavailable);
}

TEST_P(NewShapes, TheFirstRequestOfAShapeReservesWhatTheNextDoes) {
  const size_t before = pipeline.gauges().memory_reserved;
  ASSERT_FALSE(pipeline.detect(of_width(128)).error);
  const size_t after_first = pipeline.gauges().memory_reserved;
  EXPECT_GT(after_first, before);
  ASSERT_FALSE(pipeline.detect(of_width(128)).error);
  EXPECT_EQ(pipeline.gauges().memory_reserved, after_first);
}

INSTANTIATE_TEST_SUITE_P(ImagesAndTensors, NewShapes, testing::Bool());

}  // namespace
}  // namespace boxcar
