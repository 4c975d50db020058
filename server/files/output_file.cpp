#include "server/files/output_file.h"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <iomanip>
#include <random>
#include <string>

#include "engine/base/error_of.h"
#include "server/files/files.h"

namespace boxcar {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

constexpr std::string_view kSealStart = "Written by Boxcar, CRC-32 ";
constexpr size_t kSealBytes = kSealStart.size() + 8;
/// What closes a PNG after its seal: that chunk's checksum, and the last chunk.
constexpr size_t kMostAfterSeal = 16;

uint32_t crc_of(std::string_view bytes, uint32_t before = 0) {
  return crc32_z(before, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

std::string in_hex(uint32_t crc) { return cat(std::hex, std::setw(8), std::setfill('0'), crc); }

/// The seal for the file's first `count` bytes. It leaves the file just after them.
std::string seal_for(std::FILE* file, size_t count) {
  std::fseek(file, 0, SEEK_SET);
  uint32_t crc = 0;
  std::array<char, 65536> block;
  for (size_t left = count; left > 0;) {
    const size_t read = std::fread(block.data(), 1, std::min(left, block.size()), file);
    if (read == 0) break;
    crc = crc_of({block.data(), read}, crc);
    left -= read;
  }
  std::fseek(file, static_cast<long>(count), SEEK_SET);
  return cat(kSealStart, in_hex(crc));
}

void put(std::FILE* file, std::string_view bytes) {
  std::fwrite(bytes.data(), 1, bytes.size(), file);
}

std::string big_endian(uint32_t value, int bytes) {
  std::string text;
  while (bytes-- > 0) text += static_cast<char>(value >> (8 * bytes));
  return text;
}

/// In a picture, it takes the place of the mark that ends the file, which then follows it.
void add_seal(std::FILE* file, const fs::path& extension) {
  const auto put_seal = [&] {
    std::string seal = seal_for(file, std::ftell(file));
    put(file, seal);
    return seal;
  };
  if (extension == ".jpg") {
    std::fseek(file, -2, SEEK_END);
    put(file, "\xFF\xFE" + big_endian(2 + kSealBytes, 2));
    put_seal();
    put(file, "\xFF\xD9");
  } else if (extension == ".png") {
    const std::string type_and_key = "tEXtComment\0"s;
    std::fseek(file, -12, SEEK_END);
    put(file, big_endian(type_and_key.size() - 4 + kSealBytes, 4) + type_and_key);
    put(file, big_endian(crc_of(type_and_key + put_seal()), 4));
    put(file, big_endian(0, 4) + "IEND" + big_endian(crc_of("IEND"), 4));
  } else if (extension == ".mp4") {
    std::fseek(file, 0, SEEK_END);
    put(file, big_endian(8 + kSealBytes, 4) + "free");
    put_seal();
  } else {
    put_seal();
  }
}

void check_written(std::FILE* file, const fs::path& path) {
  if (std::ferror(file) != 0 || std::fflush(file) != 0) fail_with_errno("write", path.native());
}

/// Writes under another name, and then takes `path` if `may_write`. Returns whether it did.
bool write_whole(const fs::path& path, const std::function<void(std::FILE*)>& write,
                 const std::function<bool()>& may_write) {
  std::signal(SIGXFSZ, SIG_IGN);  // So that `ulimit -f` is an error, as a full disk is.
  std::random_device random;
  const fs::path partial = path.parent_path() / cat(".boxcar-partial-", random(), '-', random());
  File file(std::fopen(partial.c_str(), "w+bx"));
  if (!file) fail_with_errno("write", path.native());
  try {
    write(file.get());
    check_written(file.get(), path);
    if (std::fclose(file.release()) != 0) fail_with_errno("write", path.native());
    if (may_write()) {
      if (std::rename(partial.c_str(), path.c_str()) != 0) fail_with_errno("write", path.native());
      return true;
    }
  } catch (...) {
    std::remove(partial.c_str());
    throw;
  }
  std::remove(partial.c_str());
  return false;
}

}  // namespace

bool is_own_output(const fs::path& path) {
  std::error_code error;
  if (!fs::is_regular_file(fs::symlink_status(path, error))) return false;
  const File file(std::fopen(path.c_str(), "rb"));
  std::string end(kSealBytes + kMostAfterSeal, '\0');
  if (!file || std::fseek(file.get(), -std::ssize(end), SEEK_END) != 0) return false;
  const size_t start = std::ftell(file.get());
  end.resize(std::fread(end.data(), 1, end.size(), file.get()));
  const size_t at = end.find(kSealStart);
  return at != std::string::npos && end.substr(at, kSealBytes) == seal_for(file.get(), start + at);
}

bool may_write_output(const fs::path& path) {
  std::error_code error;
  return !fs::exists(fs::symlink_status(path, error)) || is_own_output(path);
}

void check_may_write_output(const fs::path& path) {
  require(may_write_output(path), "will not overwrite ", quote(path.native()),
          ", which Boxcar did not write, or which has changed since; move it, or choose another "
          "folder");
}

void write_output(const fs::path& path, const std::function<void(std::FILE*)>& write) {
  const auto write_and_seal = [&](std::FILE* file) {
    const std::optional<Error> error = error_of([&] { write(file); });
    check_written(file, path);  // First, since it names the cause better than an encoder can.
    if (error) fail(error->code(), error->what());
    add_seal(file, path.extension());
  };
  write_whole(path, write_and_seal, [&] {
    check_may_write_output(path);
    return true;
  });
}

bool write_unsealed_output(const fs::path& path, std::string_view bytes,
                           const std::function<bool()>& may_write) {
  return write_whole(
      path, [&](std::FILE* file) { put(file, bytes); }, may_write);
}

std::string checksum_of(std::string_view bytes) { return in_hex(crc_of(bytes)); }

std::string_view without_seal(std::string_view bytes) {
  if (bytes.size() >= kSealBytes &&
      bytes.substr(bytes.size() - kSealBytes).starts_with(kSealStart)) {
    bytes.remove_suffix(kSealBytes);
  }
  return bytes;
}

}  // namespace boxcar
