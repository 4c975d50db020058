#include "server/base/log.h"

#include <spdlog/async.h>
#include <spdlog/async_logger.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <atomic>
#include <memory>
#include <nlohmann/json.hpp>
#include <thread>

#include "server/base/json.h"

namespace boxcar {
namespace {

constexpr size_t kLinesQueued = 4096;
constexpr Seconds kLongestFlush{1};

Json to_json(const LogValue& value) {
  return std::visit([](const auto& held) { return Json(held); }, value);
}

/// Without the braces, since the sink's pattern puts the time and the level first.
std::string json_members(std::string_view message, const LogFields& fields) {
  Json object = {{"message", message}};
  for (const auto& [name, value] : fields) object[name] = to_json(value);
  const std::string text = json_text(object);
  return text.substr(1, text.size() - 2);
}

/// Never destroyed, since its thread may be stuck on a pipe that nobody reads.
struct Log {
  static Log& get() {
    static Log& log = *new Log;
    return log;
  }

  spdlog::logger& queued() {
    std::call_once(started, [this] {
      pool = std::make_shared<spdlog::details::thread_pool>(kLinesQueued, 1);
      queue = std::make_shared<spdlog::async_logger>("boxcar", sink, pool,
                                                     spdlog::async_overflow_policy::overrun_oldest);
      in_use = true;
    });
    return *queue;
  }

  spdlog::logger& usual() { return never_waits ? queued() : direct; }

  std::string line(std::string_view message, const LogFields& fields = {}) const {
    if (json) return json_members(message, fields);
    std::string text(message);
    for (const auto& [name, value] : fields) {
      text.append(" ").append(name).append("=").append(json_text(to_json(value)));
    }
    return text;
  }

  spdlog::sink_ptr sink = std::make_shared<spdlog::sinks::stderr_color_sink_mt>();
  spdlog::logger direct{"boxcar", sink};
  bool json = false;
  std::atomic<bool> never_waits = false;
  std::once_flag started;
  std::atomic<bool> in_use = false;
  std::shared_ptr<spdlog::details::thread_pool> pool;
  std::shared_ptr<spdlog::logger> queue;
};

}  // namespace

void start_logging(std::string_view terminal_prefix) {
  Log::get().sink->set_pattern(terminal_prefix.empty()
                                   ? "%Y-%m-%dT%H:%M:%S.%e%z %l: %v"
                                   : std::string(terminal_prefix) + "%H:%M:%S %^%l%$: %v");
}

void use_json_logs() {
  Log::get().json = true;
  Log::get().sink->set_pattern(R"({"time":"%Y-%m-%dT%H:%M:%S.%e%z","level":"%l",%v})");
}

void log_info(std::string_view message) { Log::get().usual().info(Log::get().line(message)); }
void log_warning(std::string_view message) { Log::get().usual().warn(Log::get().line(message)); }
void log_error(std::string_view message) { Log::get().usual().error(Log::get().line(message)); }

void log_event(LogLevel level, std::string_view message, const LogFields& fields) {
  Log::get().queued().log(level == LogLevel::kInfo      ? spdlog::level::info
                          : level == LogLevel::kWarning ? spdlog::level::warn
                                                        : spdlog::level::err,
                          Log::get().line(message, fields));
}

size_t dropped_log_lines() { return Log::get().in_use ? Log::get().pool->overrun_counter() : 0; }

void stop_waiting_for_log() { Log::get().never_waits = true; }

bool flush_log() {
  Log& log = Log::get();
  if (!log.in_use) return true;
  log.queue->flush();  // Once this has left the queue, every line before it has been written.
  const TimePoint until = after(steady_now(), kLongestFlush);
  while (log.pool->queue_size() > 0 && steady_now() < until) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return log.pool->queue_size() == 0;
}

}  // namespace boxcar
