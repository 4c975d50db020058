#pragma once

#include <string>
#include <vector>

#include "engine/models/families/network.h"
#include "engine/models/settings/common_settings.h"
#include "engine/models/settings/preprocessor_config.h"

// The two ends of a detector of queries: what its image processor does before the network, and
// after it.

namespace boxcar {

/// `own`, and the keys that read_processor() reads. For Family::settings.
SettingKeys with_processor_keys(SettingKeys own);

/// Fills in `input`. What no setting says is as that class has it by default, so a builder whose
/// model has other defaults calls SettingsReader::fall_back() first.
void read_processor(SettingsReader& settings, Processor processor, InputSpec& input);

struct QueryEnding {
  enum class Scores {
    kSoftmax,  ///< Each query's best class. The last column is "no object".
    kSigmoid,  ///< The best pairs of a query and a class.
  };

  Scores scores = Scores::kSoftmax;
  int most = 0;  ///< The default of box_detections_per_img, or 0 for the count of queries.
  double threshold = 0.5;  ///< The default of box_score_thresh.
};

/// From `logits` [N, Q, classes] and `boxes` [N, Q, 4], which are centres and sides as fractions of
/// the image. Fills in `info`'s thresholds and most detections. The caller adds the stages.
Network select_queries(Layers& nn, SettingsReader& settings, const DetectorInputs& inputs,
                       DetectorInfo& info, ValueId logits, ValueId boxes,
                       const QueryEnding& ending);

}  // namespace boxcar
