#include "engine/models/checkpoint/transformers_files.h"

#include "engine/formats/input_file.h"
#include "engine/formats/text/json.h"
#include "engine/models/checkpoint/model_yaml.h"
#include "engine/models/families/family.h"
#include "engine/models/settings/preprocessor_config.h"

namespace boxcar {
namespace {

const Family& family_of(const std::string& model_type) {
  std::vector<std::string> types;
  for (const Family& family : families()) {
    if (family.model_type.empty()) continue;
    if (family.model_type == model_type) return family;
    types.push_back(quote(family.model_type));
  }
  fail(Code::kUnsupported, "its model_type is ", quote(model_type),
       ", and of transformers' models Boxcar runs ", join(types), " only");
}

}  // namespace

TransformersFiles::TransformersFiles(ModelFolder& folder) {
  const auto config = folder.find(kConfigJson);
  const auto preprocessor = folder.find("preprocessor_config.json");
  try {
    if (config) read_config(*config);
    if (preprocessor) read_preprocessor(*preprocessor);
    // A named architecture's defaults count as found, which is true only with both files.
    if (family_ != nullptr && preprocessor) {
      found_.settings.set("architecture", Datum::string(std::string(family_->model_type)),
                          Source::kFound);
    }
  } catch (const Error& error) {
    problem_ = error;
  }
}

void TransformersFiles::check_early() const {
  if (problem_ && from_transformers_) throw Error(*problem_);
}

void TransformersFiles::apply(Checkpoint& checkpoint) const {
  if (names_.empty() || checkpoint.onnx) return;
  std::vector<std::string>& warnings = checkpoint.warnings;
  if (const Family* family = checkpoint.family(); family != nullptr && family->model_type.empty()) {
    warnings.push_back(cat("ignoring ", join(names_, " and "),
                           ", because the weights are those of ", family->name,
                           "; put its settings in model.yaml"));
    return;
  }
  if (problem_) throw Error(*problem_);
  merge(found_.settings, checkpoint.settings);
  warnings.insert(warnings.end(), found_.warnings.begin(), found_.warnings.end());
}

void TransformersFiles::read_config(const std::filesystem::path& path) {
  names_.push_back(quote_path(path));
  const Datum config = read_json_file(path);
  from_transformers_ = config.find("transformers_version") != nullptr;
  const Datum* type = find_set(config, "model_type");
  if (type == nullptr) {
    found_.warnings.push_back("ignoring " + names_.back() + ", which has no model_type");
    return;
  }
  with_context(names_.back(), [&] {
    family_ = &family_of(with_context("model_type", [&] { return type->as_string(); }));
    family_->read_transformers_config(config, found_);
  });
}

void TransformersFiles::read_preprocessor(const std::filesystem::path& path) {
  names_.push_back(quote_path(path));
  const Datum config = read_json_file(path);
  with_context(names_.back(), [&] {
    require_detr_processor(config);
    read_preprocessor_config(config, found_);
  });
}

}  // namespace boxcar
