#pragma once

#include <string>
#include <vector>

#include "server/cli/command_line.h"
#include "server/evaluation/annotations.h"

namespace boxcar {

/// --annotations, and the flags that go with it or with a data.yaml.
FlagGroup annotation_flags(AnnotationOptions& options);

/// Throws a UsageError if the flags do not go with these photos, folders or data.yaml.
void check_annotation_flags(const std::vector<std::string>& photos,
                            const AnnotationOptions& options);

}  // namespace boxcar
