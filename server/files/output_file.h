#pragma once

#include <cstdio>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

// Files that a command writes among a user's own. Each ends with a seal, a line with the checksum
// of what comes before it, by which a later run knows that it may replace the file. In a .jpg or a
// .png the seal is a comment, and in an .mp4 it is a box that players pass over.

namespace boxcar {

/// Whether write_output() made this file, and nothing has changed it since.
bool is_own_output(const std::filesystem::path& path);

/// Whether that holds, or nothing has the name.
bool may_write_output(const std::filesystem::path& path);

/// Fails, with the cure, unless may_write_output().
void check_may_write_output(const std::filesystem::path& path);

/// The file appears whole or not at all, and never in place of someone else's. Thread-safe.
void write_output(const std::filesystem::path& path, const std::function<void(std::FILE*)>& write);

/// For a format that has no room for a seal. The file appears whole, and only if `may_write` holds
/// at the last moment. Returns whether it did.
bool write_unsealed_output(const std::filesystem::path& path, std::string_view bytes,
                           const std::function<bool()>& may_write);

/// The checksum that a seal has, in hexadecimal.
std::string checksum_of(std::string_view bytes);

/// A file's bytes, less a seal at their very end.
std::string_view without_seal(std::string_view bytes);

}  // namespace boxcar
