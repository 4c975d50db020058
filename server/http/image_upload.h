#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "server/http/query.h"
#include "server/http/route.h"

namespace boxcar {

/// A form may be this much larger than its image.
inline constexpr size_t kFormSlackBytes = size_t{64} << 10U;
inline constexpr const char* kLargeImageCure = "Send a smaller image, or raise --max-image-bytes";

/// How one family of routes spells a request for one image, and its answer.
struct ImageDialect {
  /// Takes a field of a form, other than the image. One that is empty does not come here.
  void (*read_field)(std::string_view name, std::string_view value, DetectParameters&) = nullptr;
  /// If there is one, the body may be JSON, and this returns the image that is in it.
  std::string (*read_json)(std::string_view body, DetectParameters&) = nullptr;
  bool needs_form = false;
  /// If there is one, it fills in what the other server would have assumed.
  void (*complete)(RequestOptions&, const DetectorInfo&) = nullptr;
  /// For a reply that has no error.
  Json (*write)(const Reply&) = nullptr;
};

/// Takes an image through the pipeline: the body itself, or the one in its form or JSON. What the
/// head shows to be wrong is refused before the upload. A large body is taken apart on
/// `side_thread`.
Routed upload_image(Pipeline& pipeline, SideThread& side_thread, const Match& match,
                    const ImageDialect& dialect, std::function<ModelHandle()> find_model);

/// A `read_field` for other servers' forms. It takes Boxcar's options and, as those servers do,
/// passes over any other field.
void read_option_field(std::string_view name, std::string_view value, DetectParameters& parameters);

/// For a server that has no masks, and returns scores over `threshold` unless asked otherwise.
void assume_boxes_over(float threshold, RequestOptions& options, const DetectorInfo& model);

/// A coordinate with its fraction cut off, as Python's int() does.
int64_t whole_pixel(float coordinate);

}  // namespace boxcar
