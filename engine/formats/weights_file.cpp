#include "engine/formats/weights_file.h"

#include "engine/base/error.h"
#include "engine/formats/detectron2/array_pickle.h"
#include "engine/formats/file_format.h"
#include "engine/formats/published_weights.h"
#include "engine/formats/pytorch/find_weights.h"
#include "engine/formats/pytorch/model_settings.h"
#include "engine/formats/pytorch/torch_file.h"
#include "engine/formats/quantized/quantized_file.h"

namespace boxcar {
namespace {

Checkpoint read_torch(const InputFile& file, FileFormat format) {
  TorchFile torch(file, format);
  const FoundWeights found = find_weights(torch.root());
  Checkpoint checkpoint{.warnings = found.warnings};
  if (found.detector != nullptr) read_model_settings(*found.detector, torch, checkpoint);
  checkpoint.weights = torch.read(found.tensors);
  if (found.is_bare) {
    if (const PublishedWeights* published = identify_published(file, checkpoint.weights)) {
      published->describe(checkpoint.settings);
    }
  }
  return checkpoint;
}

}  // namespace

Checkpoint read_weights(const InputFile& file) {
  const FileFormat format = weights_format(file);
  if (format == FileFormat::kSafetensors) return read_safetensors_file(file);
  if (format == FileFormat::kPickle) return {read_array_pickle(file)};
  return read_torch(file, format);
}

Checkpoint read_weights_file(const std::filesystem::path& path) {
  Checkpoint checkpoint;
  read_unchanged(path, [&](const InputFile& file) {
    checkpoint = {};  // An earlier attempt's memory.
    checkpoint = read_weights(file);
  });
  return checkpoint;
}

}  // namespace boxcar
