#include "engine/models/checkpoint/read_model.h"

#include <algorithm>
#include <set>
#include <utility>

#include "engine/base/error.h"
#include "engine/formats/labels_file.h"
#include "engine/formats/onnx/read_onnx.h"
#include "engine/formats/text/json.h"
#include "engine/models/checkpoint/spare_weights.h"
#include "engine/models/checkpoint/transformers_files.h"
#include "engine/models/checkpoint/weights_file.h"
#include "engine/models/families/family.h"
#include "engine/models/onnx/configs/read_configs.h"

namespace boxcar {
namespace {

namespace fs = std::filesystem;

fs::path require_file(ModelFolder& folder, const std::string& name, std::string_view role) {
  const std::optional<fs::path> path = folder.find(name);
  if (!path) fail(Code::kNotFound, role, ' ', quote(name), " is not in the model's folder");
  return *path;
}

Checkpoint read_shards(ModelFolder& folder, const std::string& index_name, const fs::path& index) {
  const Datum document = read_json_file(index);
  std::set<std::string> shards;
  with_context(quote_path(index), [&] {
    const Datum* map = document.find("weight_map");
    require(map != nullptr && !map->keys().empty(), "it has no weight_map");
    for (const std::string& tensor : map->keys()) {
      const std::string& shard = map->find(tensor)->as_string();
      require(stays_inside(shard), "the shard ", quote(shard), " is outside the folder");
      shards.insert(fs::path(index_name).parent_path() / shard);
    }
  });
  Checkpoint all;
  for (const std::string& shard : shards) {
    Checkpoint part = read_weights_file(require_file(folder, shard, "the shard"));
    all.weights.merge(part.weights);
    if (!part.weights.empty()) {
      fail(Code::kInvalidArgument, quote_path(index), ": two shards hold ",
           quote(part.weights.begin()->first));
    }
  }
  return all;
}

Checkpoint read_named_weights(ModelFolder& folder, const std::string& name, Settings given,
                              const Settings& overrides) {
  merge(overrides, given);
  const fs::path path = require_file(folder, name, "the weights file");
  if (is_shard_index(name)) {
    Checkpoint checkpoint = read_shards(folder, name, path);
    keep_weights_under(weights_key(given), checkpoint.weights);
    return checkpoint;
  }
  return is_onnx_file(path) ? read_onnx(folder, name, path) : read_weights_file(path, given);
}

/// transformers lays such an adapter over the weights, whether those are beside it or elsewhere.
void refuse_adapter_folder(ModelFolder& folder) {
  if (const std::optional<fs::path> path = folder.find("adapter_config.json")) {
    fail(Code::kUnsupported, quote_path(*path), " describes a PEFT adapter, such as LoRA; ",
         kMergeAdapter, " in a folder of its own");
  }
}

/// What the user says, over what labels.txt and the framework's own config do.
void apply_settings(ModelFolder& folder, GivenSettings given, const GivenSettings& overrides,
                    Checkpoint& checkpoint) {
  merge(overrides.settings, given.settings);
  // Many trainers write config files of the same names, so only the family's own are opened.
  const Family* family = checkpoint.family();
  if (family != nullptr && family->read_config_files != nullptr)
    family->read_config_files(folder, given.settings, checkpoint);
  // A model of plain tensors has no labels, whatever lies beside it.
  const Datum* form = given.settings.find("output_form");
  const bool gives_tensors = form != nullptr && form->to_string() == "tensors";
  if (given.settings.find("labels") == nullptr && !gives_tensors) {
    if (const std::optional<fs::path> path = folder.find(kLabelsTxt)) {
      checkpoint.settings.set("labels", Datum::strings(read_labels_file(*path)), Source::kFound);
    }
  }
  merge(given.settings, checkpoint.settings);

  const std::string& backbone = overrides.backbone.empty() ? given.backbone : overrides.backbone;
  if (backbone.empty()) return;
  require(!checkpoint.onnx, "backbone: the model is a whole ONNX graph already; remove it");
  checkpoint.backbone =
      read_onnx_graph(folder, backbone, require_file(folder, backbone, "the backbone"));
}

void refuse_misnamed_yaml(LocalFolder& folder) {
  if (folder.find(kModelYaml)) return;
  for (const char* name : {"model.yml", "model.yaml.txt", "Model.yaml"}) {
    if (const std::optional<fs::path> path = folder.find(name)) {
      fail(Code::kInvalidArgument, quote_path(*path),
           " would not be read; rename it to model.yaml, or if it is not Boxcar's, put a "
           "model.yaml with `format: 1` beside it");
    }
  }
}

}  // namespace

Checkpoint read_model_folder(ModelFolder& folder, const GivenSettings& overrides) {
  const std::optional<fs::path> yaml = folder.find(kModelYaml);
  const GivenSettings given = yaml ? read_model_yaml(*yaml) : GivenSettings();
  const std::string& named = overrides.weights.empty() ? given.weights : overrides.weights;
  const TransformersFiles transformers(folder);
  if (named.empty() && !folder.has_only_onnx()) {
    transformers.check_early();
    refuse_adapter_folder(folder);
  }

  Checkpoint checkpoint = read_named_weights(
      folder, named.empty() ? folder.default_weights() : named, given.settings, overrides.settings);
  transformers.apply(checkpoint);
  apply_settings(folder, given, overrides, checkpoint);
  return checkpoint;
}

Checkpoint read_local_folder(const fs::path& path, const GivenSettings& overrides) {
  LocalFolder folder(path);
  Checkpoint checkpoint = read_model_folder(folder, overrides);
  refuse_misnamed_yaml(folder);
  return checkpoint;
}

Checkpoint read_model_file(const fs::path& path, const GivenSettings& overrides) {
  require(overrides.weights.empty(), "--set weights chooses among a folder's files, but ",
          quote_path(path), " is a file");
  LocalFolder folder(path.parent_path());
  const std::optional<fs::path> yaml = folder.find(kModelYaml);
  const GivenSettings given = yaml ? read_model_yaml(*yaml) : GivenSettings();

  std::error_code error;
  const bool describes_it =
      given.weights.empty() || fs::equivalent(path.parent_path() / given.weights, path, error);
  const GivenSettings own = describes_it ? given : GivenSettings();
  Checkpoint checkpoint =
      read_named_weights(folder, path.filename(), own.settings, overrides.settings);
  TransformersFiles(folder).apply(checkpoint);
  if (!describes_it) {
    checkpoint.warnings.push_back(
        cat("ignoring ", quote_path(*yaml), ", which describes ", quote(given.weights),
            "; to use it, name the folder and --set weights=", quote_path(path.filename())));
  }
  refuse_misnamed_yaml(folder);
  apply_settings(folder, own, overrides, checkpoint);
  return checkpoint;
}

}  // namespace boxcar
