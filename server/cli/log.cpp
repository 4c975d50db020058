#include "server/cli/log.h"

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <memory>
#include <string>

#include "server/cli/progress.h"

namespace boxcar {

void start_logging() {
  spdlog::set_default_logger(std::make_shared<spdlog::logger>(
      "boxcar", std::make_shared<spdlog::sinks::stderr_color_sink_mt>()));
  // On a terminal a line takes the place of any progress bar, which is drawn again below it.
  spdlog::set_pattern(stderr_is_terminal() ? std::string(kEraseLine) + "%H:%M:%S %^%l%$: %v"
                                           : "%Y-%m-%dT%H:%M:%S.%e%z %l: %v");
}

void log_info(std::string_view message) { spdlog::info(message); }
void log_warning(std::string_view message) { spdlog::warn(message); }
void log_error(std::string_view message) { spdlog::error(message); }

}  // namespace boxcar
