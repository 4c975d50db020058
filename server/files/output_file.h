#pragma once

#include <cstdio>
#include <filesystem>
#include <functional>
#include <string_view>

// Files that a command writes among a user's own. Each ends with a seal, a line with the checksum
// of what comes before it, by which a later run knows that it may replace the file. In a .jpg or a
// .png the seal is a comment.

namespace boxcar {

/// Whether write_output() made this file, and nothing has changed it since.
bool is_own_output(const std::filesystem::path& path);

/// Whether that holds, or nothing has the name.
bool may_write_output(const std::filesystem::path& path);

/// Fails, with the cure, unless may_write_output().
void check_may_write_output(const std::filesystem::path& path);

/// The file appears whole or not at all, and never in place of someone else's. Thread-safe.
void write_output(const std::filesystem::path& path, const std::function<void(std::FILE*)>& write);

/// A file's bytes, less a seal at their very end.
std::string_view without_seal(std::string_view bytes);

}  // namespace boxcar
