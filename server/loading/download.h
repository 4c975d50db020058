#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "engine/formats/input_file.h"
#include "server/loading/download_observer.h"
#include "server/loading/http_client.h"

namespace boxcar {

struct Download {
  std::string name;  ///< For progress and messages.
  std::string url;
  std::string token;
  long timeout_seconds = 10;

  std::filesystem::path destination;
  std::filesystem::path lock;
  std::optional<uint64_t> size;
  std::function<bool(const InputFile&)> has_right_checksum;
};

/// Makes `job.destination` a whole and verified file, or leaves it as it was. The bytes gather in
/// DESTINATION.incomplete, from which a later attempt or process goes on.
void download(const Download& job, HttpClient& http, const DownloadObserver& observer);

/// Fails with kCancelled if the observer asks for that.
void check_cancelled(const DownloadObserver& observer);

/// Waits before attempt number `failures` + 1, longer each time, and at least as long as the
/// server asked. Fails if that is too long to wait for.
void back_off(int failures, uint64_t asked_seconds, const DownloadObserver& observer);

inline constexpr int kMaxAttempts = 4;

}  // namespace boxcar
