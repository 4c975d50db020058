#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

// The log goes to standard error, since standard output is for results. These keep spdlog's headers
// out of the files that only write a line.

namespace boxcar {

/// With a `terminal_prefix`, lines start with that and are made for a person to read.
void start_logging(std::string_view terminal_prefix);
/// From now on each line is a JSON object. Call it before other threads log.
void use_json_logs();

// The rest is thread-safe.

void log_info(std::string_view message);
void log_warning(std::string_view message);
void log_error(std::string_view message);

enum class LogLevel { kInfo, kWarning, kError };
using LogValue = std::variant<std::string, int64_t, float>;
using LogFields = std::vector<std::pair<const char*, LogValue>>;

/// For lines that clients cause. It never waits: if the log's reader falls far behind, the oldest
/// of these lines are dropped.
void log_event(LogLevel level, std::string_view message, const LogFields& fields = {});
size_t dropped_log_lines();
/// From now on no line waits, so that a log which nobody reads stops nothing.
void stop_waiting_for_log();
/// Waits a moment for the lines to be written. If they are not, only _Exit can end the process.
bool flush_log();

}  // namespace boxcar
