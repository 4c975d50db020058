#pragma once

#include "server/pipeline/model_job.h"

namespace boxcar {

/// If the task has tiles and its image is larger than one, this takes over the task and its
/// replier, and returns true. Each tile is then a job of its own, and so is the whole image. It
/// fails, and takes neither, if the request is wrong or there is no memory for it.
bool start_in_tiles(Task& task, JobContext& context, Replier& replier);

}  // namespace boxcar
