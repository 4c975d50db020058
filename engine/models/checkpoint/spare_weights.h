#pragma once

#include <string_view>

#include "engine/models/parts/weights.h"
#include "engine/models/settings/settings.h"

// Weights that the builder does not take. Any of them may belong to a layer that changes the boxes.

namespace boxcar {

/// Whether a tensor or a module of this dotted name only serves training.
bool is_training_state(std::string_view name);

/// Removes the tensors that `ignore_weights` names.
void drop_ignored_weights(NamedTensors& tensors, const Settings& settings);

/// Fails if the weights have PEFT's layers, whose scale a state dict does not hold.
void refuse_adapters(const Weights& weights);
inline constexpr std::string_view kMergeAdapter =
    "merge it in Python, with `PeftModel.from_pretrained(base, FOLDER).merge_and_unload()` or the "
    "live model's `merge_and_unload()`, and save the result";

/// Fails if the builder has left anything but training state.
void refuse_unused(const Weights& weights);

}  // namespace boxcar
