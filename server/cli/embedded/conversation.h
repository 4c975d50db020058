#pragma once

#include "server/pipeline/pipeline.h"

namespace boxcar {

/// Answers the requests on a connected stream socket, in their order, until the other end hangs
/// up. That cancels whatever is unanswered. Frames that ask for `track` share one tracker.
void converse(Pipeline& pipeline, int socket);

}  // namespace boxcar
