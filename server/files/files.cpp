#include "server/files/files.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

#include "engine/base/error.h"
#include "preprocessing/decode/decode.h"
#include "server/base/log.h"

namespace boxcar {
namespace {

namespace fs = std::filesystem;

/// `ancestors` are the real paths of the folders that led here, to which a link may lead back.
void list_into(std::vector<std::string>& files, const fs::path& folder,
               std::vector<fs::path> ancestors) {
  std::error_code error;
  const fs::path real = fs::canonical(folder, error);
  if (!error && std::ranges::count(ancestors, real) > 0) return;
  ancestors.push_back(real);
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (name.starts_with('.')) continue;
    std::error_code broken_link;  // It is listed, so that reading it reports the fault.
    if (entry->is_directory(broken_link)) {
      list_into(files, entry->path(), ancestors);
    } else {
      files.push_back(entry->path());
    }
  }
  require(!error, "cannot list all of ", quote(folder.native()), ": ", error.message());
}

void log_left_out(std::string_view why, std::vector<std::string> files) {
  if (files.empty()) return;
  for (std::string& file : files) file = quote(file);
  log_info(cat("left out, since ", why, ": ", join_some(files, 3)));
}

std::vector<std::string> images_under(const std::string& folder,
                                      const std::function<bool(const fs::path&)>& is_output) {
  std::vector<std::string> images;
  std::vector<std::string> others;
  std::vector<std::string> outputs;
  for (std::string& file : files_under(folder)) {
    if (has_image_extension(file)) {
      (is_output && is_output(file) ? outputs : images).push_back(std::move(file));
    } else {
      others.push_back(std::move(file));
    }
  }
  log_left_out("they are not named as images are", std::move(others));
  log_left_out("an earlier run drew them", std::move(outputs));
  if (images.empty()) fail(Code::kNotFound, "the folder ", quote(folder), " holds no images");
  return images;
}

}  // namespace

void fail_with_errno(std::string_view action, std::string_view path) {
  const int number = errno;
  fail(number == ENOENT ? Code::kNotFound : Code::kInvalidArgument, "cannot ", action,
       path.empty() ? "" : " " + quote(path), ": ", std::generic_category().message(number));
}

std::vector<std::string> files_under(const fs::path& folder) {
  std::vector<std::string> files;
  list_into(files, folder, {});
  std::ranges::sort(files);
  return files;
}

std::vector<std::string> list_images(const std::vector<std::string>& arguments,
                                     const std::function<bool(const fs::path&)>& is_output) {
  std::vector<std::string> images;
  for (const std::string& argument : arguments) {
    std::error_code ignored;
    if (fs::is_directory(argument, ignored)) {
      const std::vector<std::string> inside = images_under(argument, is_output);
      images.insert(images.end(), inside.begin(), inside.end());
    } else {
      images.push_back(argument);
    }
  }
  return images;
}

std::string read_file(const std::string& path, size_t most) {
  const File file(std::fopen(path.c_str(), "rb"));
  if (!file) fail_with_errno("read", path);
  const auto check_size = [&](size_t size) {
    if (size <= most) return;
    fail(Code::kTooLarge, "the file is larger than the limit of ", format_bytes(most),
         "; use a smaller one, or raise --max-image-bytes");
  };

  std::string bytes;
  std::error_code not_a_file;
  if (const size_t size = fs::file_size(path, not_a_file); !not_a_file) {
    check_size(size);
    bytes.reserve(size);
  }
  std::array<char, 65536> block;
  while (const size_t count = std::fread(block.data(), 1, block.size(), file.get())) {
    check_size(bytes.size() + count);
    bytes.append(block.data(), count);
  }
  if (std::ferror(file.get()) != 0) fail_with_errno("read", path);
  return bytes;
}

void write_file(const fs::path& path, std::string_view bytes) {
  const File file(std::fopen(path.c_str(), "wb"));
  if (!file || std::fwrite(bytes.data(), 1, bytes.size(), file.get()) != bytes.size() ||
      std::fflush(file.get()) != 0) {
    fail_with_errno("write", path.native());
  }
}

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail_with_errno("write to standard output");
  }
}

}  // namespace boxcar
