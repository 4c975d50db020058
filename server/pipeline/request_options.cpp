#include "server/pipeline/request_options.h"

#include <algorithm>
#include <array>
#include <limits>

#include "engine/base/error.h"
#include "server/base/parsing.h"

namespace boxcar {
namespace {

constexpr std::array kOptions = {
    RequestOption{.name = "threshold",
                  .member = &RequestOptions::threshold,
                  .flag_value = "T",
                  .flag_help = "The score that a detection must beat [the model's]"},
    RequestOption{"max_detections", &RequestOptions::max_detections},
    RequestOption{.name = "labels",
                  .member = &RequestOptions::labels,
                  .flag_value = "A,B",
                  .flag_help = "Keep only these classes, by name or id [all]"},
    RequestOption{.name = "nms_threshold",
                  .member = &RequestOptions::nms_threshold,
                  .flag_value = "T",
                  .flag_help = "Drop a box that overlaps a better one of its class by more than "
                               "this [the model's]"},
    RequestOption{.name = "masks",
                  .member = &RequestOptions::masks,
                  .flag_value = "rle|polygons|none",
                  .flag_help = "The form of the masks, if the model has any [rle]"},
    RequestOption{.name = "tile",
                  .member = &RequestOptions::tile,
                  .flag_value = "N",
                  .flag_help = "Detect in tiles of N pixels a side, for small objects in large "
                               "images [the model's, or none]"},
    RequestOption{.name = "tile_overlap",
                  .member = &RequestOptions::tile_overlap,
                  .flag_value = "F",
                  .flag_help = "The share of a tile that the next one covers too [0.2]"},
    RequestOption{.name = "track",
                  .member = &RequestOptions::track,
                  .flag_help = "Give each object of a video an id that lasts from frame to frame"},
    RequestOption{"priority", &RequestOptions::priority, RequestOption::Scope::kAnyModel},
};

/// Each image of a call gets a copy.
constexpr size_t kMostListBytes = size_t{16} << 10U;

void set(std::optional<float>& fraction, const std::string& text) {
  fraction = static_cast<float>(parse_number(text, 0, 1));
}

void set(int64_t& count, const std::string& text) {
  require(!text.starts_with('-'), "expected a whole number that is not negative, got ",
          quote(text));
  count = parse_integer(text, 0, std::numeric_limits<int64_t>::max());
}

void set(std::optional<int64_t>& count, const std::string& text) { set(count.emplace(), text); }

void set(bool& on, const std::string& text) { on = parse_switch(text); }

void set(std::vector<std::string>& list, const std::string& item) {
  if (!item.empty()) list.push_back(item);
}

void set(MaskFormat& format, const std::string& text) { format = parse_mask_format(text); }

}  // namespace

const char* to_string(MaskFormat format) {
  if (format == MaskFormat::kNone) return "none";
  return format == MaskFormat::kRle ? "rle" : "polygons";
}

MaskFormat parse_mask_format(std::string_view text) {
  for (const MaskFormat format : {MaskFormat::kRle, MaskFormat::kPolygons, MaskFormat::kNone}) {
    if (text == to_string(format)) return format;
  }
  fail(Code::kInvalidArgument, "expected rle, polygons or none, got ", quote(text));
}

void RequestOption::parse(std::string_view text, RequestOptions& options, Unescape unescape) const {
  const bool is_list = std::holds_alternative<List>(member);
  require(!is_list || text.size() <= kMostListBytes, "expected at most ",
          format_bytes(kMostListBytes), "; use ids");
  for (const std::string_view item : is_list ? split_all(text, ',') : std::vector{text}) {
    const std::string value = unescape != nullptr ? unescape(item) : std::string(item);
    std::visit([&](auto target) { set(options.*target, value); }, member);
  }
}

std::span<const RequestOption> request_options() { return kOptions; }

std::vector<std::string> request_option_names(RequestOption::Scope scope) {
  std::vector<std::string> names;
  for (const RequestOption& option : kOptions) {
    if (option.scope == scope) names.emplace_back(option.name);
  }
  return names;
}

const RequestOption* find_request_option(std::string_view name) {
  const auto* found = std::ranges::find(kOptions, name, &RequestOption::name);
  return found == kOptions.end() ? nullptr : found;
}

}  // namespace boxcar
