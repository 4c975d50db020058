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
    for (const std::string_view type : family.model_types) {
      if (type == model_type) return family;
      types.push_back(quote(type));
    }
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
    if (!preprocessor) return;
    names_.push_back(quote_path(*preprocessor));
    preprocessor_ = read_json_file(*preprocessor);
    if (family_ == nullptr) return;
    read_preprocessor(family_->processors, found_);
    // A named architecture's defaults count as found, which is true only with both files.
    found_.settings.set("architecture", Datum::string(model_type_), Source::kFound);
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
  const Family* family = checkpoint.family();
  if (family != nullptr && family->model_types.empty()) {
    warnings.push_back(cat("ignoring ", join(names_, " and "),
                           ", because the weights are those of ", family->name,
                           "; put its settings in model.yaml"));
    return;
  }
  if (problem_) throw Error(*problem_);
  if (family != nullptr && family_ != nullptr) {
    require(family == family_, names_[0], ": its model_type is ", quote(model_type_),
            ", but the weights are those of ", family->name,
            "; put the config.json that was saved with them beside them");
  } else if (family_ == nullptr && !preprocessor_.is_null()) {
    read_preprocessor(family != nullptr ? family->processors : std::vector{Processor::kDetr},
                      checkpoint);
  }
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
    model_type_ = with_context("model_type", [&] { return type->as_string(); });
    family_ = &family_of(model_type_);
    family_->read_transformers_config(config, found_);
  });
}

void TransformersFiles::read_preprocessor(const std::vector<Processor>& accepted,
                                          Checkpoint& checkpoint) const {
  with_context(names_.back(), [&] {
    read_preprocessor_config(preprocessor_, checkpoint, require_processor(preprocessor_, accepted));
  });
}

}  // namespace boxcar
