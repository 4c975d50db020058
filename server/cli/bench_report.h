#pragma once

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

std::string to_text(const BenchReport& report);
std::string to_json(const BenchReport& report);

}  // namespace boxcar
