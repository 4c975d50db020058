#include "server/pipeline/pipeline.h"

#include <gmock/gmock.h>

#include <atomic>
#include <future>
#include <limits>

#include "tests/server/pipeline/tiny_model.h"
#include "tests/support/errors.h"
#include "tests/support/image_files.h"

namespace boxcar {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;

Request pixels(int width = 80, int height = 60, unsigned seed = 1) {
  Request request{.image = std::string(size_t{3} * width * height, 0),
                  .pixels = PixelLayout{width, height}};
  std::mt19937 random(seed);
  for (char& byte : request.image) byte = static_cast<char>(random());
  return request;
}

Request png(const Request& raw = pixels()) {
  return {.image = encode_png(to_image({raw.image, raw.pixels->width, raw.pixels->height}))};
}

void expect_refusal(const Reply& reply, Code code, const std::string& text) {
  ASSERT_TRUE(reply.error);
  EXPECT_EQ(reply.error->code(), code);
  EXPECT_THAT(reply.error->what(), HasSubstr(text));
}

void expect_same_boxes(const Reply& found, const Reply& expected) {
  ASSERT_FALSE(found.error) << found.error->what();
  ASSERT_EQ(found.detections.size(), expected.detections.size());
  for (size_t i = 0; i < found.detections.size(); ++i) {
    EXPECT_EQ(found.detections.labels[i], expected.detections.labels[i]);
    EXPECT_NEAR(found.detections.scores[i], expected.detections.scores[i], 1e-4);
    EXPECT_THAT(found.detections.boxes[i],
                testing::Pointwise(testing::FloatNear(0.01), expected.detections.boxes[i]));
  }
}

/// One worker, which a test can hold inside a batch so that a queue builds up behind it.
class PipelineTest : public testing::Test {
 protected:
  void start(PipelineOptions options = {},
             const std::vector<ModelHandle>& models = {tiny_model()}) {
    options.threads = 2;
    options.batching.workers = 1;
    options.batching.max_batch_wait = Seconds(1000);
    const auto on_batch = [this](const std::string&, int size) {
      batched += size;
      if (!holding_.exchange(false)) return;
      held_.set_value();
      released_.wait();
    };
    pipeline = std::make_unique<Pipeline>(
        options, PipelineObserver{[this](const Reply&) { ++replies; }, on_batch});
    pipeline->start(models);
  }

  std::future<Reply> submit(Request request) {
    const auto promise = std::make_shared<std::promise<Reply>>();
    pipeline->submit(std::move(request),
                     [promise](Reply reply) { promise->set_value(std::move(reply)); });
    return promise->get_future();
  }

  void hold() {
    holding_ = true;
    submit(pixels());
    held_.get_future().wait();
  }
  void release() { release_.set_value(); }

  void TearDown() override {
    release_ = {};  // Frees the worker if the test has not.
    pipeline.reset();
  }

  std::atomic<int> replies = 0;
  std::atomic<int> batched = 0;
  std::unique_ptr<Pipeline> pipeline;

 private:
  std::atomic<bool> holding_ = false;
  std::promise<void> held_;
  std::promise<void> release_;
  std::future<void> released_ = release_.get_future();
};

TEST_F(PipelineTest, AReplyNamesItsModelAndAccountsForItsTime) {
  start();
  EXPECT_EQ(replies + batched, 0) << "the warm-up is not reported";
  EXPECT_GT(pipeline->gauges().memory_reserved, 0) << "the warm-up leaves an arena";

  Request request = png();
  request.id = "frame 1";
  const Reply reply = pipeline->detect(request);
  EXPECT_EQ(reply.model, "tiny");
  EXPECT_EQ(reply.id, "frame 1");
  EXPECT_EQ(reply.size, (Size{60, 80}));
  EXPECT_EQ(reply.batch_size, 1);
  const Timings& times = reply.timings;
  EXPECT_THAT((std::array{times.queue, times.decode, times.preprocess, times.inference}),
              Each(testing::AllOf(testing::Gt(Seconds(0)), testing::Lt(times.total))));
  EXPECT_EQ(replies, 1);
  EXPECT_EQ(batched, 1);
  ASSERT_GT(reply.detections.size(), 4);
  expect_same_boxes(pipeline->detect(pixels()), reply);
}

TEST_F(PipelineTest, EachImageOfABatchGetsWhatItGetsAlone) {
  start({.batching = {.max_batch_size = 8}});
  // All but the portrait are padded to 64x96, from different sizes.
  std::vector<Request> requests = {pixels(80, 60, 1), pixels(75, 51, 2), pixels(60, 80, 3),
                                   png(pixels(140, 120, 4))};
  requests[1].options.threshold = 1;  // Nothing is found, between two busy neighbours.
  requests[3].options.threshold = 0;
  std::vector<Reply> alone;
  alone.reserve(requests.size());
  for (const Request& request : requests) alone.push_back(pipeline->detect(request));
  EXPECT_TRUE(alone[1].detections.empty());

  hold();
  Request cut_off = png();
  cut_off.image.resize(cut_off.image.size() / 2);
  std::vector<std::future<Reply>> together;
  std::vector<std::future<Reply>> damaged;
  for (const Request& request : requests) {
    together.push_back(submit(request));
    damaged.push_back(submit(cut_off));
  }
  release();
  for (size_t i = 0; i < requests.size(); ++i) {
    const Reply reply = together[i].get();
    EXPECT_EQ(reply.batch_size, i == 2 ? 1 : 3);
    expect_same_boxes(reply, alone[i]);
    expect_refusal(damaged[i].get(), Code::kInvalidArgument, "PNG");
  }
}

TEST_F(PipelineTest, AThresholdReplacesTheModelsWhetherHigherOrLower) {
  start();
  const auto detect = [&](std::optional<float> threshold) {
    Request request = pixels();
    request.options.threshold = threshold;
    return pipeline->detect(request);
  };
  const auto usual = detect({}).detections;
  ASSERT_GT(usual.size(), 4);
  EXPECT_GT(usual.scores.back(), 0.2);
  EXPECT_LT(detect(0).detections.scores.back(), 0.2);
  EXPECT_EQ(detect(usual.scores[3]).detections.size(), 3);
  for (const float wrong : {-0.1F, 1.1F, std::numeric_limits<float>::quiet_NaN()}) {
    expect_refusal(detect(wrong), Code::kInvalidArgument, "from 0 to 1");
  }
}

TEST_F(PipelineTest, TheMostDetectionsAreCountedAfterTheClassFilter) {
  start();
  Request request = pixels();
  request.options.threshold = 0;
  const Reply all = pipeline->detect(request);
  const std::string worst = all.detections.labels.back();
  ASSERT_NE(worst, all.detections.labels.front());

  request.options.max_detections = 2;
  for (const std::string& name : {worst, std::to_string(all.detections.label_ids.back())}) {
    request.options.labels = {name};
    const Reply kept = pipeline->detect(request);
    EXPECT_EQ(kept.detections.size(), 2);
    EXPECT_THAT(kept.detections.labels, Each(worst));
  }
  request.options.labels = {"cat", "dgo"};
  expect_refusal(pipeline->detect(request), Code::kInvalidArgument, "did you mean 'dog'");
  request.options.labels = {"4"};
  expect_refusal(pipeline->detect(request), Code::kInvalidArgument, "ids go up to 3");
}

TEST_F(PipelineTest, WithSeveralModelsARequestMustNameOne) {
  start({}, {tiny_model("a"), tiny_model("b")});
  Request request = pixels();
  expect_refusal(pipeline->detect(request), Code::kInvalidArgument, "one of 'a', 'b'");
  request.model = "c\n";
  const Reply unknown = pipeline->detect(request);
  expect_refusal(unknown, Code::kNotFound, "'c\\x0a'");
  EXPECT_EQ(unknown.model, "");
  request.model = "b";
  EXPECT_EQ(pipeline->detect(request).model, "b");
  EXPECT_EQ(replies, 3);
}

TEST_F(PipelineTest, LimitsRefuseFromTheHeaderEvenWhileEveryCoreIsBusy) {
  start({.batching = {.max_queue = 2},
         .max_image_bytes = 2'000'000,
         .max_image_pixels = 4'000'000,
         .max_memory = 11'000'000});
  hold();
  const auto blank = [](int side) {
    Request request{.image = std::string(size_t{3} * side * side, 0),
                    .pixels = PixelLayout{side, side}};
    return png(request);
  };
  expect_refusal(pipeline->detect(pixels(1000, 1000)), Code::kTooLarge, "--max-image-bytes");
  expect_refusal(pipeline->detect(blank(2001)), Code::kTooLarge, "--max-image-pixels");
  expect_refusal(pipeline->detect(blank(2000)), Code::kTooLarge, "--max-memory");

  auto large = submit(blank(1200));
  expect_refusal(pipeline->detect(blank(1400)), Code::kResourceExhausted, "memory budget");
  auto small = submit(pixels());
  expect_refusal(pipeline->detect(pixels()), Code::kResourceExhausted, "--max-queue");
  release();
  EXPECT_FALSE(large.get().error);
  EXPECT_FALSE(small.get().error);
}

TEST_F(PipelineTest, CancelledAndExpiredRequestsNeverRun) {
  start();
  hold();
  std::stop_source stop;
  Request request = pixels();
  request.cancelled = stop.get_token();
  auto cancelled = submit(request);
  stop.request_stop();
  expect_refusal(cancelled.get(), Code::kCancelled, "cancelled");

  request = pixels();
  request.deadline = after(steady_now(), Seconds(0.1));
  expect_refusal(pipeline->detect(request), Code::kDeadlineExceeded, "deadline");
  release();
  EXPECT_TRUE(pipeline->drain());
  EXPECT_EQ(batched, 1);
}

TEST_F(PipelineTest, DrainingAnswersWhatWasAcceptedAndRefusesTheRest) {
  start();
  hold();
  auto accepted = submit(pixels());
  EXPECT_FALSE(pipeline->drain(steady_now()));
  EXPECT_FALSE(pipeline->ready());
  expect_refusal(pipeline->detect(pixels()), Code::kUnavailable, "stopping");
  release();
  EXPECT_TRUE(pipeline->drain());
  EXPECT_EQ(replies, 3);
  EXPECT_FALSE(accepted.get().error);
}

TEST_F(PipelineTest, RequestsUnderWayFinishOnTheModelThatTheyMet) {
  start();
  hold();
  auto queued = submit(pixels());
  const std::weak_ptr<const Model> watched = pipeline->find_model("tiny");
  ModelHandle old = pipeline->withdraw("tiny");
  expect_refusal(pipeline->detect(pixels()), Code::kNotFound, "no model");
  pipeline->retire(old);
  EXPECT_TRUE(old) << "two requests still have it";

  release();
  EXPECT_FALSE(queued.get().detections.empty());
  pipeline->retire(old);
  EXPECT_TRUE(watched.expired());
  EXPECT_EQ(pipeline->gauges().memory_reserved, 0) << "the arenas go with it";
}

TEST(Pipeline, SwapsUnderLoadFailNoRequest) {
  Pipeline pipeline({.threads = 2});
  pipeline.start({tiny_model()});
  std::atomic<bool> swapping = true;
  auto client = std::async(std::launch::async, [&] {
    do {
      EXPECT_FALSE(pipeline.detect(pixels()).error);
    } while (swapping);
  });
  for (int swap = 0; swap < 5; ++swap) {
    const ModelHandle next = tiny_model();
    ModelHandle old = pipeline.serve(next);
    EXPECT_EQ(pipeline.find_model("tiny"), next);
    while (old) pipeline.retire(old);
  }
  swapping = false;
  client.get();
}

TEST(Pipeline, ItIsUnavailableUntilItHasStartedAndStaysClosedOnceClosed) {
  Pipeline pipeline;
  expect_refusal(pipeline.detect(pixels()), Code::kUnavailable, "still loading");
  pipeline.close();
  pipeline.start({tiny_model()});
  EXPECT_FALSE(pipeline.ready());
}

TEST(Pipeline, ABudgetTooSmallForAnOrdinaryPhotoStopsTheStart) {
  Pipeline pipeline({.max_memory = 1000});
  EXPECT_THAT([&] { pipeline.start({tiny_model()}); }, FailsWith("--max-memory"));
}

}  // namespace
}  // namespace boxcar
