#pragma once

#include <string>

#include "server/cli/bench_report.h"
#include "server/evaluation/evaluate.h"
#include "server/quantize/report.h"

// What the commands print as JSON, in one file since its library is slow to compile.

namespace boxcar {

// Each of these is one line, with its newline.
std::string to_json(const BenchReport& report);
std::string to_json(const Evaluation& evaluation);
std::string to_json(const QuantizeReport& report);

/// The reply's detection at `row`, as one object of COCO's results format.
std::string coco_result_json(int64_t image_id, const std::string& file, size_t category_id,
                             const Reply& reply, size_t row);

}  // namespace boxcar
