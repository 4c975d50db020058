#include "engine/models/checkpoint/weights_file.h"

#include "engine/base/error.h"
#include "engine/formats/file_format.h"
#include "engine/formats/pytorch/array_pickle.h"
#include "engine/formats/pytorch/torch_file.h"
#include "engine/models/checkpoint/find_weights.h"
#include "engine/models/checkpoint/published_weights.h"
#include "engine/models/checkpoint/quantized_file.h"
#include "engine/models/checkpoint/recognition.h"

namespace boxcar {
namespace {

Checkpoint read_torch(const InputFile& file, FileFormat format, const Settings& given) {
  const std::string key = weights_key(given);
  TorchFile torch(file, format);
  const FoundWeights found = find_weights(torch.root(), key);
  Checkpoint checkpoint{.warnings = found.warnings};
  if (found.detector != nullptr) {
    const Family& family = *find_pickled_family(*found.detector);
    if (family.read_pickled == nullptr) {
      fail(Code::kUnsupported, "it is a whole pickled model of ", family.name,
           ", whose layers Boxcar cannot check; ",
           family.model_types.empty() ? "save model.state_dict()"
                                      : "save it with save_pretrained(folder)");
    }
    family.read_pickled(*found.detector, torch, given, checkpoint);
  }
  checkpoint.weights = torch.read(found.tensors);
  if (!found.is_under_key) keep_weights_under(key, checkpoint.weights);
  if (const Family* family = checkpoint.family();
      family != nullptr && family->read_beside_weights != nullptr) {
    family->read_beside_weights(torch.root(), torch, given, checkpoint);
  }
  if (found.is_bare) {
    if (const PublishedWeights* published = identify_published(file, checkpoint.weights)) {
      published->describe(checkpoint.settings);
    }
  }
  return checkpoint;
}

Checkpoint read_chosen(const InputFile& file, const Settings& given) {
  const FileFormat format = weights_format(file);
  if (format != FileFormat::kSafetensors && format != FileFormat::kPickle) {
    return read_torch(file, format, given);
  }
  Checkpoint checkpoint = format == FileFormat::kPickle ? Checkpoint{read_array_pickle(file)}
                                                        : read_safetensors_file(file);
  // A quantized model holds only the weights that were chosen for it.
  if (!checkpoint.quantization) keep_weights_under(weights_key(given), checkpoint.weights);
  return checkpoint;
}

}  // namespace

Checkpoint read_weights(const InputFile& file) { return read_chosen(file, {}); }

Checkpoint read_weights_file(const std::filesystem::path& path, const Settings& given) {
  Checkpoint checkpoint;
  read_unchanged(path, [&](const InputFile& file) {
    checkpoint = {};  // An earlier attempt's memory.
    checkpoint = read_chosen(file, given);
  });
  return checkpoint;
}

std::string weights_key(const Settings& given) {
  const Datum* key = given.find("weights_key");
  if (key == nullptr || key->is_null()) return "";
  return with_context("weights_key", [&] { return key->as_string(); });
}

void keep_weights_under(const std::string& key, NamedTensors& weights) {
  if (key.empty()) return;
  const std::string prefix = unwrapped(key + ".");
  std::erase_if(weights,
                [&](const auto& entry) { return !unwrapped(entry.first).starts_with(prefix); });
  require(!weights.empty(), "weights_key: it has no weights under ", quote(key),
          "; correct that setting, or leave it out to see the choices");
}

}  // namespace boxcar
