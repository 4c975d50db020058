#pragma once

#include "engine/models/families/family.h"
#include "engine/models/parts/weights.h"

namespace boxcar {

/// A weight's name without what DataParallel and torch.compile put into it.
std::string unwrapped(std::string name);

/// The family that has weights of these names, or null.
const Family* find_family(std::vector<std::string> names, const Settings& settings = {});

/// The family that a pickled module is a whole model of, or null.
const Family* find_pickled_family(const Pickled& module);

/// Tells the family from the weights' names, and renames them as its builder knows them: without
/// what wrappers put before them. Fails for any other model. Of several models it keeps the plain
/// one, and says so in `warnings`.
const Family& recognise(Weights& weights, const Settings& settings,
                        std::vector<std::string>& warnings);

}  // namespace boxcar
