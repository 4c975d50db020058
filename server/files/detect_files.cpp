#include "server/files/detect_files.h"

#include <condition_variable>
#include <deque>
#include <filesystem>
#include <future>
#include <mutex>
#include <thread>
#include <utility>

#include "engine/base/error_of.h"
#include "server/base/progress.h"
#include "server/files/files.h"
#include "server/files/memory_gate.h"

namespace boxcar {
namespace {

// The pauses double, and add up to about 5 seconds.
constexpr int kRetries = 7;
constexpr Seconds kFirstPause{0.04};
/// Files that wait their turn may take one part in this many of the memory budget.
constexpr size_t kWaitingShare = 16;

/// Sends one run's files. Thread-safe.
class Sender {
 public:
  Sender(ImageService& service, const DetectFilesOptions& options)
      : service_(service),
        options_(options),
        files_([room = service.spare_memory() / kWaitingShare] { return room; }),
        pixels_([&service] { return service.spare_memory(); }) {}

  Reply send(size_t index, const std::string& file) {
    Reply reply;
    const std::optional<Error> error = error_of([&] {
      if (auto strips = service_.open_strips(file, options_.request)) {
        reply = send_in_strips(index, file, std::move(strips));
        return;
      }
      const MemoryGate::Pass read(files_, size_of(file));
      const std::string bytes = read_file(file, options_.max_image_bytes);
      // The pipeline forgets an image as it replies, and would give its room to the next one.
      const MemoryGate::Pass decoded(pixels_, options_.also ? memory_for(bytes) : 0);
      reply = send_until_there_is_room([&] { return Request{.image = bytes}; });
      if (!reply.error && options_.also) options_.also(index, bytes, reply);
    });
    if (error) reply = {.error = error};
    return reply;
  }

  void cancel() { stop_.request_stop(); }

 private:
  // These two give 0 for a bad file, whose fault the next step names.

  size_t size_of(const std::string& file) const {
    std::error_code error;
    const size_t size = std::filesystem::file_size(file, error);
    return error || size > options_.max_image_bytes ? 0 : size;
  }

  size_t memory_for(const std::string& bytes) const {
    size_t needed = 0;
    error_of([&] { needed = bytes.size() + service_.memory_for(bytes); });
    return needed;
  }

  /// One such image keeps every core busy, so they go one at a time.
  Reply send_in_strips(size_t index, const std::string& file, std::shared_ptr<StripImage> unread) {
    const std::lock_guard lock(strips_mutex_);
    std::shared_ptr<StripImage> strips;
    Reply reply = send_until_there_is_room([&] {
      // Strips serve one request, so a retry opens the file again.
      strips =
          unread ? std::exchange(unread, nullptr) : service_.open_strips(file, options_.request);
      return Request{.strips = strips};
    });
    if (!reply.error && options_.also_in_strips) options_.also_in_strips(index, *strips, reply);
    return reply;
  }

  Reply send_until_there_is_room(const std::function<Request()>& make_request) {
    for (int retries = 0;;) {
      Request request = make_request();
      request.options = options_.request;
      request.cancelled = stop_.get_token();
      std::unique_lock lock(mutex_);
      const int64_t answered = answered_;
      ++in_flight_;
      lock.unlock();
      Reply reply = service_.detect(std::move(request));
      const bool no_room = reply.error && reply.error->code() == Code::kResourceExhausted;
      lock.lock();
      --in_flight_;
      answered_ += no_room ? 0 : 1;
      changed_.notify_all();
      if (!no_room) return reply;

      // Our own images may be what fills it, however long they take. Only others' use up retries.
      changed_.wait(lock, [&] { return answered_ != answered || in_flight_ == 0; });
      if (answered_ != answered) continue;
      if (retries == kRetries || stop_.stop_requested()) return reply;
      lock.unlock();
      std::this_thread::sleep_for(kFirstPause * (1 << retries++));
    }
  }

  ImageService& service_;
  const DetectFilesOptions& options_;
  MemoryGate files_;
  MemoryGate pixels_;
  std::stop_source stop_;
  std::mutex strips_mutex_;
  std::mutex mutex_;
  std::condition_variable changed_;
  int in_flight_ = 0;
  int64_t answered_ = 0;
};

}  // namespace

void detect_files(ImageService& service, const std::vector<std::string>& files,
                  const DetectFilesOptions& options,
                  const std::function<void(size_t index, const Reply&)>& take) {
  Sender sender(service, options);
  Progress progress("detecting", files.size());
  const auto concurrency = static_cast<size_t>(service.concurrency());
  std::deque<std::future<Reply>> pending;  // Each waits for its thread when it is destroyed.
  try {
    for (size_t taken = 0, sent = 0; taken < files.size(); ++taken) {
      for (; sent < files.size() && pending.size() < concurrency; ++sent) {
        pending.push_back(
            std::async(std::launch::async, &Sender::send, &sender, sent, files[sent]));
      }
      const Reply reply = pending.front().get();
      pending.pop_front();
      progress.erase();
      take(taken, reply);
      progress.update(taken + 1);
    }
  } catch (...) {
    sender.cancel();
    throw;
  }
}

}  // namespace boxcar
