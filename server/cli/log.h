#pragma once

#include <string_view>

namespace boxcar {

/// Sends spdlog's default logger to standard error, since standard output is for results.
void start_logging();

// Thread-safe. These keep spdlog's headers out of the files that only write a line.
void log_info(std::string_view message);
void log_warning(std::string_view message);
void log_error(std::string_view message);

}  // namespace boxcar
