#pragma once

#include "engine/base/error.h"
#include "engine/models/detector.h"
#include "preprocessing/decode/decode.h"

namespace boxcar {

/// How a model's settings have its images decoded.
inline DecodeOptions decode_options(const DetectorInfo& info) {
  DecodeOptions options{.apply_exif_orientation = info.input.apply_exif_orientation,
                        .prefer_grey = info.input.grey};
  if (info.input.four_channels)
    options.channels = info.input.bgr ? ImageChannels::kFourFromBlue : ImageChannels::kFourFromRed;
  const Datum* bits = info.settings.find("image_bits");
  if (bits != nullptr && !bits->is_null()) {
    options.image_bits =
        with_context("image_bits", [&] { return static_cast<int>(bits->as_int(8, 16)); });
  }
  return options;
}

}  // namespace boxcar
