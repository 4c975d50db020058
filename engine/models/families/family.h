#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "engine/formats/model_folder.h"
#include "engine/models/checkpoint/checkpoint.h"
#include "engine/models/checkpoint/published_weights.h"
#include "engine/models/settings/common_settings.h"
#include "engine/models/settings/preprocessor_config.h"

namespace boxcar {

class Layers;
class TorchFile;
struct DetectorInfo;
struct DetectorInputs;
struct Network;
struct Pickled;

/// Reads the model's settings, adds it to the graph, and fills in `info`'s architecture, input
/// sizes, threshold and most detections.
using BuildNetwork = Network(Layers& nn, SettingsReader& settings, const DetectorInputs& inputs,
                             DetectorInfo& info);

/// Adds the settings of a whole pickled `model` to `checkpoint`, as found. Refuses a model that was
/// altered in a way which no setting describes. A setting that is `given` stands in for an
/// attribute that cannot be read.
using ReadPickledModel = void(const Pickled& model, TorchFile& file, const Settings& given,
                              Checkpoint& checkpoint);

/// Adds the settings of the framework's own files in `folder` to `checkpoint`, as found, and
/// refuses by name what they ask for that Boxcar does not do. A value that is `given` is not read.
using ReadConfigFiles = void(ModelFolder& folder, const Settings& given, Checkpoint& checkpoint);

/// Likewise for transformers' config.json, or the config inside a pickled model.
using ReadTransformersConfig = void(const Datum& config, Checkpoint& checkpoint);

/// Likewise for what training saved beside a state dict, such as its `args`. `root` is the whole
/// file, and `checkpoint` has its weights already.
using ReadBesideWeights = void(const Pickled& root, TorchFile& file, const Settings& given,
                               Checkpoint& checkpoint);

/// The models that one builder makes, and all that the rest of Boxcar knows about them.
struct Family {
  std::string_view name;  ///< For messages.

  /// Any one of these modules among the weights' names gives the family away.
  std::vector<std::string> evidence;
  /// Any one of these shows that the weights are a relative's.
  std::vector<std::string> counter_evidence;
  /// For a family whose weights' names follow no pattern: the setting that lists its layers, which
  /// then is the evidence.
  std::string_view described_by;
  /// Where its checkpoints keep the moving average that its framework predicts with, if any.
  std::string_view averaged_key;
  /// A weight's name as the builder knows it, from any name that it has had in its framework.
  std::string (*weight_name)(std::string) = [](std::string name) { return name; };

  SettingKeys settings;  ///< Those besides common_keys() and checkpoint_keys().
  BackgroundLabel background_label = BackgroundLabel::kUnspoken;
  BuildNetwork& build;
  bool takes_onnx_backbone = false;

  /// A whole pickled model has all of these submodules, or else passes this test. With neither,
  /// the evidence tells.
  std::vector<std::string> pickled_modules;
  bool (*is_pickled_model)(const Pickled& module) = nullptr;
  /// Without it, a whole pickled model is refused, since nothing checks that it is unaltered.
  ReadPickledModel* read_pickled = nullptr;
  ReadBesideWeights* read_beside_weights = nullptr;

  ReadConfigFiles* read_config_files = nullptr;
  /// In transformers' config.json; empty for another framework. The weights' names choose the
  /// family, and a config of another family's type is refused. So twins that no name tells apart
  /// are one family, whose reader of the config records the difference as a setting.
  std::vector<std::string_view> model_types;
  /// The classes whose preprocessor_config.json it obeys. The first is its own.
  std::vector<Processor> processors = {Processor::kDetr};
  ReadTransformersConfig* read_transformers_config = nullptr;

  std::vector<PublishedWeights> published;
};

/// The first whose evidence fits counts.
const std::vector<Family>& families();

}  // namespace boxcar
