#include "engine/formats/input_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cmath>
#include <system_error>
#include <thread>
#include <utility>

#include "engine/base/error.h"

namespace boxcar {
namespace {

using namespace std::chrono_literals;

constexpr auto kPatience = 10s;
constexpr auto kPause = 250ms;
// File times advance in ticks of up to 10 ms, so a second write within one tick leaves no trace.
constexpr auto kClockTick = 20ms;

std::string last_error() { return std::generic_category().message(errno); }

double seconds(const timespec& time) {
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

/// False if the file changed meanwhile.
bool read_once(const std::filesystem::path& path,
               const std::function<void(const InputFile&)>& read) {
  const InputFile file(path);
  if (file.seconds_since_written() < 0.02) std::this_thread::sleep_for(kClockTick);
  try {
    read(file);
  } catch (const Error&) {
    // A file that was written a moment ago may be between two of its writes.
    if (file.seconds_since_written() < 1) std::this_thread::sleep_for(kPause);
    if (!file.changed()) throw;
  }
  return !file.changed();
}

}  // namespace

InputFile::InputFile(std::filesystem::path path)
    : path_(std::move(path)),
      // Without O_NONBLOCK, opening a named pipe waits for a writer.
      descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) {
    const Code code = errno == ENOENT ? Code::kNotFound : Code::kInvalidArgument;
    fail(code, "cannot open it: ", last_error());
  }
  struct stat status {};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    fail(Code::kInvalidArgument, "this is not a regular file");
  }
  version_ = version_of(status);
}

InputFile::~InputFile() { close(descriptor_); }

InputFile::Version InputFile::version_of(const struct stat& status) {
  return {status.st_ino, static_cast<uint64_t>(status.st_size), seconds(status.st_mtim),
          seconds(status.st_ctim)};
}

void InputFile::read(uint64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count =
        offset < size() ? pread(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset))
                        : 0;
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail(Code::kUnavailable, "cannot read it: ", last_error());
    require(count > 0, "the file is cut off; copy or download it again");
    offset += count;
    bytes = bytes.subspan(count);
  }
}

std::string InputFile::text(uint64_t offset, size_t most) const {
  std::string bytes(std::min<uint64_t>(most, size() - std::min(offset, size())), '\0');
  read(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

bool InputFile::changed() const {
  struct stat status {};
  // A file that was only deleted can still be read to its end.
  if (stat(path_.c_str(), &status) != 0) return false;
  return version_of(status) != version_;
}

double InputFile::seconds_since_written() const {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  return std::abs(now.count() - version_.modified);
}

void read_unchanged(const std::filesystem::path& path,
                    const std::function<void(const InputFile&)>& read) {
  with_context(quote_path(path), [&] {
    if (read_once(path, read)) return;
    const auto deadline = std::chrono::steady_clock::now() + kPatience;
    while (std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(kPause);
      if (read_once(path, read)) return;
    }
    fail(Code::kUnavailable, "the file keeps changing; wait until it is written, or load a copy");
  });
}

std::string read_text_file(const std::filesystem::path& path, size_t most) {
  std::string text;
  read_unchanged(path, [&](const InputFile& file) {
    if (file.size() > most) {
      fail(Code::kTooLarge, "its ", format_bytes(file.size()), " are past the limit of ",
           format_bytes(most), " for such a file");
    }
    text = file.text(0, most);
  });
  return text;
}

std::string quote_path(const std::filesystem::path& path) { return quote(path.string(), 1000); }

bool stays_inside(const std::filesystem::path& name) {
  return !name.empty() && name.is_relative() && name.string().find('\0') == std::string::npos &&
         std::none_of(name.begin(), name.end(), [](const auto& part) { return part == ".."; });
}

}  // namespace boxcar
