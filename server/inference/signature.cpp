#include "server/inference/signature.h"

#include <cmath>

#include "server/base/json.h"
#include "server/inference/infer_format.h"
#include "server/pipeline/reply_json.h"

namespace boxcar {
namespace {

constexpr const char* kPlatform = "boxcar";

template <class Described>
void describe(const WirePort& port, bool batches, Described& described) {
  inference::DataType type = inference::TYPE_STRING;
  inference::DataType_Parse("TYPE_" + port.datatype, &type);
  described.set_name(port.name);
  described.set_data_type(type);
  described.mutable_dims()->Add(port.shape.begin() + (batches ? 1 : 0), port.shape.end());
}

}  // namespace

inference::ModelMetadataResponse metadata_of(const Model& model) {
  inference::ModelMetadataResponse metadata;
  metadata.set_name(model.name);
  metadata.add_versions(std::to_string(model.version));
  metadata.set_platform(kPlatform);
  const auto set = [](const WirePort& port, inference::ModelMetadataResponse::TensorMetadata& to) {
    to.set_name(port.name);
    to.set_datatype(port.datatype);
    to.mutable_shape()->Add(port.shape.begin(), port.shape.end());
  };
  for (const WirePort& port : format_of(model).inputs(model)) set(port, *metadata.add_inputs());
  for (const WirePort& port : format_of(model).outputs(model)) set(port, *metadata.add_outputs());
  return metadata;
}

inference::ModelConfig config_of(const Model& model, const BatchingOptions& defaults, int workers) {
  inference::ModelConfig config;
  config.set_name(model.name);
  config.set_platform(kPlatform);
  config.set_backend(kPlatform);
  config.mutable_model_transaction_policy();

  // A detector's images are batched too, but its outputs have a row for each box.
  const bool batches = model.signature().joins_rows;
  const int most = model.batching.max_batch_size.value_or(defaults.max_batch_size);
  config.set_max_batch_size(batches ? most : 0);
  for (const WirePort& port : format_of(model).inputs(model))
    describe(port, batches, *config.add_input());
  for (const WirePort& port : format_of(model).outputs(model))
    describe(port, batches, *config.add_output());

  inference::ModelInstanceGroup& group = *config.add_instance_group();
  group.set_name(model.device_names());
  group.set_count(workers);
  group.set_kind(model.device().memory > 0 ? inference::ModelInstanceGroup::KIND_GPU
                                           : inference::ModelInstanceGroup::KIND_CPU);
  inference::ModelDynamicBatching& batching = *config.mutable_dynamic_batching();
  batching.set_max_queue_delay_microseconds(
      std::llround(model.batching.max_batch_wait.value_or(defaults.max_batch_wait).count() * 1e6));
  batching.set_priority_levels(kLowestPriority);
  batching.set_default_priority_level(kUsualPriority);

  auto& parameters = *config.mutable_parameters();
  parameters["architecture"].set_string_value(model.info().architecture);
  parameters["precision"].set_string_value(to_string(model.device().precision));
  parameters["max_batch_size"].set_string_value(
      std::to_string(model.signature().takes_images || batches ? most : 1));
  if (model.signature().takes_images) {
    parameters["threshold"].set_string_value(json_number(model.info().score_threshold));
  }
  if (const DetailSpec& details = model.info().details; details.any()) {
    parameters["details"].set_string_value(details_json(details));
  }
  return config;
}

}  // namespace boxcar
