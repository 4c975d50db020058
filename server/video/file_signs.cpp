#include "server/video/file_signs.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>

#include "server/video/child_process.h"

namespace boxcar {
namespace {

/// Of a transport stream.
constexpr size_t kPacket = 188;

/// With zeros for any that are past the end.
std::string bytes_at(int file, uint64_t place, size_t count) {
  std::string bytes(count, '\0');
  if (pread(file, bytes.data(), count, static_cast<off_t>(place)) < 0) bytes.assign(count, '\0');
  return bytes;
}

uint64_t big_endian(std::string_view bytes) {
  uint64_t value = 0;
  for (const char byte : bytes) value = value << 8U | static_cast<unsigned char>(byte);
  return value;
}

}  // namespace

bool starts_as_video(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  const OwnedFd file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  const std::string start = bytes_at(file.get(), 0, 12);
  // HEIC and AVIF start as MP4 does, but with other brands.
  for (const char* brand : {"ftypiso", "ftypmp4", "ftypqt", "ftyp3g", "ftypM4V", "ftypavc1"}) {
    if (start.find(brand) == 4) return true;
  }
  return start.starts_with("\x1A\x45\xDF\xA3") || start.starts_with("FLV\x01") ||
         (start.starts_with("RIFF") && start.ends_with("AVI ")) || is_transport_stream(file.get());
}

bool is_transport_stream(int file) {
  const std::string start = bytes_at(file, 0, 2 * kPacket + 1);
  return !start.starts_with("GIF8") && start[0] == 'G' && start[kPacket] == 'G' &&
         start[2 * kPacket] == 'G';
}

std::optional<uint64_t> end_of_whole_frames(int file) {
  constexpr uint64_t kLongestFrame = uint64_t{16} << 20U;
  struct stat status {};
  if (!is_transport_stream(file) || fstat(file, &status) != 0 || status.st_size % kPacket == 0)
    return std::nullopt;
  const auto size = static_cast<uint64_t>(status.st_size);
  for (uint64_t at = size / kPacket * kPacket; at > 0 && size - at < kLongestFrame; at -= kPacket) {
    const std::string packet = bytes_at(file, at, kPacket);
    const auto byte = [&](size_t i) { return static_cast<unsigned char>(packet[i]); };
    const bool starts_unit = (byte(1) & 0x40U) != 0;
    const size_t payload = (byte(3) & 0x20U) != 0 ? 5 + byte(4) : 4;
    // A frame starts with 0, 0, 1 and a video stream's number.
    if (starts_unit && payload + 4 <= kPacket &&
        big_endian(packet.substr(payload, 4)) >> 4U == 0x1E) {
      return at;
    }
  }
  return size;
}

bool is_shorter_than_it_says(int file) {
  if (end_of_whole_frames(file)) return true;
  struct stat status {};
  if (fstat(file, &status) != 0) return false;
  const auto end = static_cast<uint64_t>(status.st_size);
  const bool riff = bytes_at(file, 0, 4) == "RIFF";
  if (!riff && bytes_at(file, 4, 4) != "ftyp") return false;

  // Either kind is a row of pieces, each of which starts with its name and its size.
  for (uint64_t at = 0; at + 8 <= end;) {
    const std::string head = bytes_at(file, at, 16);
    const std::string name = head.substr(riff ? 0 : 4, 4);
    std::string digits = head.substr(riff ? 4 : 0, 4);
    if (riff) std::ranges::reverse(digits);
    uint64_t size = big_endian(digits);
    if (size == 0 || size == UINT32_MAX) return false;  // Its writer could not know.
    if (riff) size += 8 + size % 2;
    if (size == 1) size = big_endian(head.substr(8));
    // Cameras append other things, which are no pieces at all.
    if (size > end - at) return name == "RIFF" || name == "mdat" || name == "moof";
    if (size < 8) return false;
    at += size;
  }
  return false;
}

}  // namespace boxcar
