// Times Tracker::update on crowds of several sizes.

#include <benchmark/benchmark.h>

#include <cmath>
#include <random>
#include <vector>

#include "server/tracking/tracker.h"

namespace boxcar {
namespace {

constexpr int kFrames = 100;
constexpr double kStep = 0.04;

/// Frames that make a loop. Walkers of 40x80 go round circles, and cross each other. Each has
/// `room` pixels squared to itself. One box in ten is weak, and one in fifty is missing.
std::vector<Detections> crowd(int64_t count, float room, bool rotated) {
  std::mt19937 random(1);
  std::uniform_real_distribution<float> any;
  std::normal_distribution<float> noise(0, 1.5F);
  const float side = room * std::sqrt(static_cast<float>(count));
  std::vector<Detections> frames(kFrames);
  for (int64_t walker = 0; walker < count; ++walker) {
    const float home_x = side * any(random);
    const float home_y = side * any(random);
    const float phase = any(random);
    for (int frame = 0; frame < kFrames; ++frame) {
      if (any(random) < 0.02F) continue;
      const float angle = 6.2831853F * (phase + static_cast<float>(frame) / kFrames);
      const float x = home_x + 30 * std::cos(angle) + noise(random);
      const float y = home_y + 30 * std::sin(angle) + noise(random);
      Detections& found = frames[frame];
      found.boxes.push_back({x - 20, y - 40, x + 20 + noise(random), y + 40 + noise(random)});
      found.scores.push_back(any(random) < 0.1F ? 0.15F : 0.9F);
      found.label_ids.push_back(0);
      if (rotated) found.rotated_boxes.push_back({x, y, 40, 80, angle});
    }
  }
  return frames;
}

/// The time includes a copy of the frame's detections.
void update(benchmark::State& state, float room, bool rotated) {
  const std::vector<Detections> frames = crowd(state.range(0), room, rotated);
  Tracker tracker;
  Detections found;
  int64_t frame = 0;
  while (state.KeepRunning()) {
    found = frames[frame % kFrames];
    tracker.update(kStep * static_cast<double>(frame++), 0.25F, found);
    benchmark::DoNotOptimize(found.track_ids.data());
  }
}

BENCHMARK_CAPTURE(update, crowd, 100, false)->RangeMultiplier(10)->Range(10, 10000);
BENCHMARK_CAPTURE(update, rotated, 100, true)->Arg(100)->Arg(1000);
BENCHMARK_CAPTURE(update, heap, 1, false)->Arg(100)->Arg(1000);

}  // namespace
}  // namespace boxcar

BENCHMARK_MAIN();
