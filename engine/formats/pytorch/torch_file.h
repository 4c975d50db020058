#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/formats/file_format.h"
#include "engine/formats/pytorch/modules.h"
#include "engine/formats/pytorch/pickle.h"
#include "engine/formats/pytorch/zip_archive.h"
#include "engine/formats/stored_tensor.h"

namespace boxcar {

/// What torch.save wrote, in either format: a pickle, and storages that are read only when a
/// tensor is asked for. Not thread-safe.
class TorchFile {
 public:
  /// `file` must outlive it.
  TorchFile(const InputFile& file, FileFormat format);

  const Pickled& root() const { return pickle_->root(); }
  const InputFile& input() const { return file_; }

  NamedTensors read(const std::vector<NamedObject>& tensors);

 private:
  void open_zip();
  void open_legacy();
  Storage locate(const std::string& key) const;

  const InputFile& file_;
  std::optional<Pickle> pickle_;

  // The zip format: the archive, and the folder of its entries.
  std::optional<ZipArchive> archive_;
  std::string folder_;
  // The older format: where each storage lies.
  std::map<std::string, Storage> storages_;
};

}  // namespace boxcar
