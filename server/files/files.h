#pragma once

#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace boxcar {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

/// Fails with "cannot ACTION 'PATH': " and errno's text.
[[noreturn]] void fail_with_errno(std::string_view action, std::string_view path = {});

/// At any depth, through symbolic links too, sorted, and without hidden files.
std::vector<std::string> files_under(const std::filesystem::path& folder);

/// Replaces each folder with the images in it and below it, through symbolic links too, sorted by
/// path. Hidden files are left out, and so, with a line in the log, are those of other names and
/// those that `is_output`. Any other argument stays as it is, even if it does not exist. A folder
/// with no images is an error.
std::vector<std::string> list_images(
    const std::vector<std::string>& arguments,
    const std::function<bool(const std::filesystem::path&)>& is_output = {});

/// Reads a file or a pipe. Fails with kTooLarge, before it has read much more, past `most` bytes.
std::string read_file(const std::string& path, size_t most = ~size_t{0});

/// For a folder that is the command's own. In a user's, see write_output().
void write_file(const std::filesystem::path& path, std::string_view bytes);

/// Writes to standard output and flushes. Fails if that does, as on a full disk.
void print(std::string_view text);

}  // namespace boxcar
