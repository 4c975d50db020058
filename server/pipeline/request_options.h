#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "engine/models/detections.h"

namespace boxcar {

/// What a request may ask for, whichever way it comes.
struct RequestOptions {
  std::optional<float> threshold;  ///< From 0 to 1. Replaces the model's.
  int64_t max_detections = 0;      ///< Counted after the class filter. 0 is the model's own limit.
  /// The class filter; empty keeps all. Each is a label, or failing that a label id in digits.
  std::vector<std::string> labels;
  int64_t priority = 0;  ///< From 1, which goes first. 0 is the usual one.
  MaskFormat masks = MaskFormat::kRle;
  /// A tile's side in pixels, or 0 for no tiles. These two replace the model's.
  std::optional<int64_t> tile;
  std::optional<float> tile_overlap;
  /// For whoever owns the stream's Tracker to act on and clear. The pipeline refuses it.
  bool track = false;
  std::optional<float> nms_threshold;  ///< From 0 to 1. Replaces the model's.
};

/// One member of RequestOptions. Its name is that of the proto's field, the URL's parameter and the
/// Open Inference Protocol's, so a row in request_options() adds it to them all.
struct RequestOption {
  using Fraction = std::optional<float> RequestOptions::*;  ///< From 0 to 1.
  using Count = int64_t RequestOptions::*;
  using OptionalCount = std::optional<int64_t> RequestOptions::*;
  using Switch = bool RequestOptions::*;
  using List = std::vector<std::string> RequestOptions::*;
  using Masks = MaskFormat RequestOptions::*;
  using Unescape = std::string (*)(std::string_view);
  enum class Scope { kImages, kAnyModel };

  /// Sets it from text, or adds to a list, whose items have commas between them. `unescape` comes
  /// after that split. Fails with "expected X, got Y", for the caller to add the name to.
  void parse(std::string_view text, RequestOptions& options, Unescape unescape = nullptr) const;

  const char* name;
  std::variant<Fraction, Count, OptionalCount, Switch, List, Masks> member;
  Scope scope = Scope::kImages;
  /// With these it is a flag of `boxcar detect` too, which has '-' for the name's '_'. A
  /// switch has no value.
  const char* flag_value = nullptr;
  const char* flag_help = nullptr;
};

/// "rle", "polygons" or "none".
const char* to_string(MaskFormat format);
/// Fails with "expected X, got Y".
MaskFormat parse_mask_format(std::string_view text);

std::span<const RequestOption> request_options();

std::vector<std::string> request_option_names(RequestOption::Scope scope);

/// Null if there is none.
const RequestOption* find_request_option(std::string_view name);

}  // namespace boxcar
