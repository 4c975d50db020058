#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "engine/base/error.h"
#include "engine/batching/clock.h"
#include "engine/input/input_spec.h"
#include "engine/models/detail_spec.h"
#include "engine/models/detections.h"
#include "engine/tensor/tensor.h"
#include "preprocessing/decode/raw_pixels.h"
#include "server/base/call_record.h"
#include "server/pipeline/request_options.h"

namespace boxcar {

class Profiler;
class Model;
class StripImage;

/// How to read bytes that are pixels already. The pipeline checks the numbers.
struct PixelLayout {
  int64_t width = 0;
  int64_t height = 0;
  PixelFormat format = PixelFormat::kRgb;
};

/// One image to detect in, or one set of tensors. Every field may be just as a client sent it: the
/// pipeline checks them.
struct Request {
  std::string model;  ///< May be empty if only one is loaded.
  std::string id;     ///< Comes back in the reply.
  std::string image;  ///< An image file's bytes, or with `pixels`, raw pixels.
  std::optional<PixelLayout> pixels;
  /// In place of `image`, for a command's own file that is too large to decode whole. It needs
  /// tiles, and serves one request.
  std::shared_ptr<StripImage> strips;
  std::optional<NamedTensors> tensors;  ///< In place of an image, for a graph of plain tensors.
  /// In place of `model`, so that the images of one call all meet the same version.
  std::shared_ptr<const Model> pinned;

  RequestOptions options;
  TimePoint deadline = kNoDeadline;
  /// A stop drops the request with kCancelled and frees its place, unless its batch has started.
  std::stop_token cancelled;
  /// Gets the operators' times for this request's batch. It must outlive the reply, and be in one
  /// request at a time.
  Profiler* profiler = nullptr;
  std::shared_ptr<const CallRecord> call;  ///< For the log; may be null.

  /// Ties it to a call, whose deadline holds too.
  void belongs_to(const Caller& caller) {
    call = caller.call;
    deadline = std::min(deadline, caller.deadline);
    cancelled = caller.cancelled;
  }
};

/// For protocols in which only the message's size would bound an id.
inline void check_id(const std::string& id) {
  constexpr size_t kMaxIdBytes = 1024;
  require(id.size() <= kMaxIdBytes, "the id has ", id.size(), " bytes, and the most is ",
          kMaxIdBytes);
}

/// `preprocess` and `inference` are the whole batch's. `queue` is what the others leave of `total`.
struct Timings {
  Seconds queue{0};
  Seconds decode{0};
  Seconds preprocess{0};
  Seconds inference{0};
  Seconds postprocess{0};
  Seconds total{0};
};

struct Reply {
  /// A loaded model's name and never a client's text, so it is safe as a metric's label. Empty if
  /// the request failed before a model was found.
  std::string model;
  std::string id;
  int64_t version = -1;  ///< The model's, if one was found.
  std::shared_ptr<const CallRecord> call;
  /// If this is set, then of the fields below only `timings.total` is.
  std::optional<Error> error;

  Size size;                    ///< Of the upright original.
  Detections detections;        ///< In its pixels.
  std::vector<Tensor> outputs;  ///< In place of those two, for plain tensors.
  int64_t rows = 1;             ///< Along a graph's batch axis, if it has one.
  Timings timings;
  int batch_size = 0;
  DetailSpec details;                    ///< The model's.
  MaskFormat masks = MaskFormat::kNone;  ///< The form that the detections have them in.
};

}  // namespace boxcar
