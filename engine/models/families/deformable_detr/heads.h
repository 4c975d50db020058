#pragma once

#include <string>
#include <vector>

#include "engine/models/parts/weights.h"

namespace boxcar::deformable_detr {

/// A list of prediction heads, class_embed or bbox_embed: one for each decoder layer, and then any
/// for the encoder's proposals. The model and its decoder both hold the list, and every layer may
/// have the same head. A file may keep a shared head under any one of its names.
class Heads {
 public:
  /// Before any of them is taken from `weights`.
  Heads(const Weights& weights, std::string list);

  /// The name of the module that the decoder runs, and of the one that gives the model's output.
  std::string of_decoder(int index) const;
  std::string of_model(int index) const;

  bool decoder_has_any() const { return !decoders_.empty(); }

  /// Only training reads the heads that are left.
  void discard_rest(Weights& weights) const;

 private:
  std::string own(int index) const;
  std::string decoders(int index) const;

  std::string list_;
  std::vector<int> own_;  ///< The indices that the file has.
  std::vector<int> decoders_;
};

}  // namespace boxcar::deformable_detr
