#pragma once

#include <array>
#include <string>
#include <vector>

#include "server/pipeline/model.h"
#include "server/pipeline/request.h"

namespace boxcar {

/// What `boxcar bench` measured.
struct BenchReport {
  ModelHandle model;
  std::string instruction_set;
  int threads = 0;
  size_t images = 0;
  int runs = 0;
  Seconds load{0};
  Seconds first{0};                        ///< The first image, cold.
  size_t detections = 0;                   ///< In one run of all the images.
  std::vector<Timings> samples;            ///< Every warm run of every image; at least one.
  std::vector<OperatorProfile> operators;  ///< Over the same runs, if they were profiled.
  size_t peak_memory = 0;
};

struct TimedStage {
  const char* name;
  Seconds Timings::*time;
};

inline constexpr std::array<TimedStage, 5> kTimedStages = {
    {{"queue", &Timings::queue},
     {"decode", &Timings::decode},
     {"preprocess", &Timings::preprocess},
     {"inference", &Timings::inference},
     {"postprocess", &Timings::postprocess}}};

/// Interpolates between the two nearest samples.
double quantile_ms(const BenchReport& report, double share,
                   Seconds Timings::*stage = &Timings::total);

/// The mean for one image, of one operator or of several.
struct OperatorCost {
  void add(const OperatorProfile& profile, const BenchReport& report);
  double gmac_per_second() const { return ms > 0 ? gmac / ms * 1000 : 0; }

  double ms = 0;
  double gmac = 0;
  double gmac_done = 0;
  int operators = 0;
};

std::string to_text(const BenchReport& report);

}  // namespace boxcar
