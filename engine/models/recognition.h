#pragma once

#include "engine/models/settings.h"
#include "engine/models/weights.h"

namespace boxcar {

/// Tells the family from the weights' names, and renames them as its builder knows them: without
/// what wrappers such as DataParallel and torch.compile put before them. Fails for any other model.
Family recognise(Weights& weights);

}  // namespace boxcar
