#pragma once

#include "engine/models/settings.h"
#include "engine/models/weights.h"

namespace boxcar {

/// A weight's name without what DataParallel and torch.compile put into it.
std::string unwrapped(std::string name);

/// Tells the family from the weights' names, and renames them as its builder knows them: without
/// what wrappers put before them. Fails for any other model. Of several models it keeps the plain
/// one, and says so in `warnings`.
Family recognise(Weights& weights, std::vector<std::string>& warnings);

}  // namespace boxcar
