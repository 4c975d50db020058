#pragma once

#include <functional>
#include <map>
#include <string>

#include "engine/formats/pytorch/torch_file.h"
#include "engine/models/checkpoint/checkpoint.h"

namespace boxcar {

/// Turns the attributes of one of torchvision's whole pickled detectors into found settings. What
/// cannot be read is left unset, and noted.
class TorchvisionReader {
 public:
  /// All that is given must outlive it.
  TorchvisionReader(const Pickled& model, TorchFile& file, Checkpoint& checkpoint)
      : model_(model), file_(file), checkpoint_(checkpoint) {}

  void set(std::string_view key, Datum value);
  void copy(std::string_view key, const Pickled& value);
  void copy_or(std::string_view key, const Pickled& value, Datum otherwise);

  void read_transform();
  void read_anchors(const Pickled& generator);
  void read_backbone();
  /// The thresholds and limits of a detector of one stage.
  void read_selection();

  /// A default in place of an attribute that could not be read would give other boxes. Call it
  /// after checking the layers, since no setting would cure a changed one.
  void require_unread_among(const Settings& given) const;

 private:
  void attempt(std::string_view key, const std::function<void()>& read_it);
  /// One number, or one for each of the largest parts whose layers agree.
  void read_batch_norm_eps();
  void read_resnet();

  const Pickled& model_;
  TorchFile& file_;
  Checkpoint& checkpoint_;
  std::map<std::string, std::string> unread_;  ///< Settings' keys, each with the cause.
};

/// An attribute such as a convolution's stride, which is a pair; 0 if its halves differ.
int64_t either_of_pair(const Pickled& module, std::string_view attribute);

/// Refuses that `part` of the model unless it `holds`.
void require_stock(bool holds, std::string_view part);

}  // namespace boxcar
