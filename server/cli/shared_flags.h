#pragma once

#include "server/cli/command_line.h"
#include "server/loading/load_model.h"
#include "server/pipeline/pipeline_options.h"

namespace boxcar {

/// What MODEL may be, for a command's --help.
inline constexpr const char* kModelHelp =
    "MODEL is a weights file, a model folder, hf:OWNER/NAME or torchvision:BUILDER.\n"
    "NAME=MODEL gives it a name.\n";

/// --set, --strict, --threads, --device and --precision.
FlagGroup model_flags(ModelOptions& options);

/// --max-image-bytes, --max-image-pixels, --max-tiles and --max-memory.
FlagGroup limit_flags(PipelineOptions& options);

/// --max-batch-size, --max-batch-wait, --max-batch-time, --max-queue and --workers.
FlagGroup batching_flags(BatchingOptions& options);

Flag trust_any_stream_flag(bool& trusts);

/// For a row of request_options() that has a flag.
Flag option_flag(const RequestOption& option, RequestOptions& options);

}  // namespace boxcar
