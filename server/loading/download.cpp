#include "server/loading/download.h"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "engine/base/error.h"
#include "server/loading/cache_files.h"
#include "server/loading/environment.h"

namespace boxcar {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kPoll = 100ms;
/// Twice the window of the hub's rate limits.
constexpr uint64_t kLongestWaitSeconds = 600;
constexpr uint64_t kMaxUnannouncedBytes = uint64_t{4} << 30U;

void notify(const DownloadObserver& observer, const std::string& text) {
  if (observer.notice) observer.notice(text);
}

bool is_whole(const Download& job, const std::filesystem::path& path) {
  if (!file_exists(path)) return false;
  const InputFile file(path);
  return file.size() == job.size.value_or(file.size()) && job.has_right_checksum(file);
}

/// Tells the observer of one file's progress, and of its end however that comes.
class Meter {
 public:
  Meter(const Download& job, const DownloadObserver& observer)
      : observer_(observer),
        shown_(observer.progress && !variable_is_true({"HF_HUB_DISABLE_PROGRESS_BARS"})),
        progress_{job.name, 0, job.size.value_or(0)} {}

  void set_total(uint64_t total) { progress_.total = total; }

  void advance_to(uint64_t done) {
    progress_.done = done;
    if (!shown_ || Clock::now() < next_) return;
    next_ = Clock::now() + kPoll;
    observer_.progress(progress_);
  }

  void end(uint64_t done) {
    progress_.done = done;
    progress_.ended = true;
    if (shown_) observer_.progress(progress_);
  }

 private:
  const DownloadObserver& observer_;
  const bool shown_;
  DownloadProgress progress_;
  Clock::time_point next_;
};

class Downloader {
 public:
  Downloader(const Download& job, HttpClient& http, const DownloadObserver& observer)
      : job_(job),
        http_(http),
        observer_(observer),
        path_(job.destination.string() + ".incomplete"),
        partial_(path_),
        meter_(job, observer) {}

  void run() {
    try {
      fetch_and_verify();
    } catch (const Error&) {
      meter_.end(partial_.size());
      std::error_code ignored;
      if (partial_.size() == 0) std::filesystem::remove(path_, ignored);
      throw;
    }
    meter_.end(partial_.size());
    partial_.publish_as(job_.destination);
  }

 private:
  void fetch_and_verify() {
    // The second round starts from nothing, in case what an earlier run left was at fault.
    for (int round = 0; round < 2; ++round) {
      if (round > 0) notify(observer_, quote(job_.name) + " failed its checksum; starting again");
      fetch_with_retries();
      if (is_whole(job_, path_)) return;
      partial_.clear();
    }
    fail(Code::kUnavailable, quote(job_.name), " from ", origin_of(job_.url),
         " failed its checksum twice, so the server or a proxy is sending the wrong bytes");
  }

  void fetch_with_retries() {
    uint64_t furthest = partial_.size();
    for (int failures = 0;;) {
      try {
        return fetch();
      } catch (const Error& error) {
        if (error.code() != Code::kUnavailable) throw;
        if (partial_.size() > furthest) failures = 0;
        furthest = std::max(furthest, partial_.size());
        if (++failures == kMaxAttempts) {
          fail(error.code(), "downloading ", quote(job_.name), ": ", error.what(),
               furthest > 0 ? "; run the command again to resume" : "");
        }
        notify(observer_, cat("downloading ", quote(job_.name), ": ", error.what(), "; retrying"));
        back_off(failures, std::exchange(asked_seconds_, 0), observer_);
      }
    }
  }

  void fetch() {
    uint64_t done = partial_.size();
    if (job_.size && done >= *job_.size) return;
    bool started = false;
    HttpRequest request{job_.url, job_.token, job_.timeout_seconds, done};
    request.on_tick = [&] {
      check_cancelled(observer_);
      meter_.advance_to(done);
    };
    request.on_body = [&](const HttpReply& reply, std::string_view bytes) {
      if (!std::exchange(started, true)) done = start(reply, done);
      if (done + bytes.size() > job_.size.value_or(kMaxUnannouncedBytes)) {
        partial_.clear();
        fail(Code::kUnavailable, origin_of(job_.url), " sends more than the file's size");
      }
      partial_.append(bytes);
      done += bytes.size();
    };

    const HttpReply reply = http_.send(request);
    if (reply.status == 416) return;  // We have it all or too much; the checksum says which.
    if (!reply.is_success()) {
      asked_seconds_ = reply.seconds_to_wait();
      fail(reply.is_temporary_failure() ? Code::kUnavailable : Code::kNotFound, origin_of(job_.url),
           " answers HTTP ", reply.status, " for ", quote(job_.name));
    }
    if (done < job_.size.value_or(0)) fail(Code::kUnavailable, "the connection closed early");
  }

  /// Where the reply's body belongs: a server is free to ignore the range.
  uint64_t start(const HttpReply& reply, uint64_t asked) {
    const uint64_t from = reply.status == 206 ? asked : 0;
    const bool misplaced =
        reply.status == 206 && !reply.header("content-range").starts_with(cat("bytes ", from, '-'));
    if (from == 0 || misplaced) partial_.clear();
    if (misplaced) fail(Code::kUnavailable, origin_of(job_.url), " sends the wrong range");
    const std::optional<uint64_t> length = reply.number("content-length");
    if (!job_.size && length) meter_.set_total(from + *length);
    return from;
  }

  const Download& job_;
  HttpClient& http_;
  const DownloadObserver& observer_;
  const std::filesystem::path path_;
  CacheFile partial_;
  Meter meter_;
  uint64_t asked_seconds_ = 0;  ///< The wait that the last refusal asked for.
};

}  // namespace

void download(const Download& job, HttpClient& http, const DownloadObserver& observer) {
  CacheFile lock(job.lock);
  for (bool told = false; !lock.try_lock(); told = true) {
    if (!told) notify(observer, "waiting for another process to download " + quote(job.name));
    check_cancelled(observer);
    std::this_thread::sleep_for(kPoll);
  }
  if (!is_whole(job, job.destination)) Downloader(job, http, observer).run();
}

void check_cancelled(const DownloadObserver& observer) {
  if (observer.cancelled && observer.cancelled()) {
    fail(Code::kCancelled, "the download was interrupted; run the command again to resume it");
  }
}

void back_off(int failures, uint64_t asked_seconds, const DownloadObserver& observer) {
  if (asked_seconds > kLongestWaitSeconds) {
    fail(Code::kUnavailable, "the server takes no more requests for ", asked_seconds,
         " s; run the command again then");
  }
  if (asked_seconds > 0) notify(observer, cat("waiting ", asked_seconds, " s, as the server asks"));
  const Clock::time_point until =
      Clock::now() + std::chrono::seconds(asked_seconds) + kPoll * (1 << failures);
  while (Clock::now() < until) {
    check_cancelled(observer);
    std::this_thread::sleep_for(kPoll);
  }
}

}  // namespace boxcar
