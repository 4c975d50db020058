#pragma once

#include <filesystem>
#include <string>

#include "server/evaluation/evaluate.h"

namespace boxcar {

std::string to_text(const Evaluation& evaluation);

/// Makes the folder, and fails if a file in it is in the way. It comes before the long work.
void prepare_plots(const std::filesystem::path& folder);
void write_plots(const Evaluation& evaluation, const std::filesystem::path& folder);

}  // namespace boxcar
