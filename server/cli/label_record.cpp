#include "server/cli/label_record.h"

#include "engine/base/error_of.h"
#include "server/base/parsing.h"
#include "server/files/files.h"
#include "server/files/output_file.h"

namespace boxcar {
namespace {

namespace fs = std::filesystem;

/// A line for each file that was written: its checksum, a space and its path. The last one counts.
constexpr const char* kRecordName = ".boxcar-labels";

}  // namespace

LabelRecord::LabelRecord(fs::path folder) : folder_(std::move(folder)) {
  std::error_code error;
  if (!fs::exists(folder_ / kRecordName, error)) return;
  const std::string text = read_file(folder_ / kRecordName);
  for (const std::string_view line : split_all(text, '\n')) {
    const size_t gap = line.find(' ');
    if (gap != line.npos) checksums_[std::string(line.substr(gap + 1))] = line.substr(0, gap);
  }
}

std::string LabelRecord::key_of(const fs::path& file) const {
  const std::string path = file.lexically_relative(folder_);
  return quote(path, 4 * path.size());
}

bool LabelRecord::is_unchanged(const fs::path& file) const {
  const auto noted = checksums_.find(key_of(file));
  std::error_code error;
  if (noted == checksums_.end() || !fs::is_regular_file(fs::symlink_status(file, error))) {
    return false;
  }
  bool same = false;
  error_of([&] { same = checksum_of(read_file(file)) == noted->second; });
  return same;
}

void LabelRecord::note(const fs::path& file, std::string_view text) {
  const fs::path path = folder_ / kRecordName;
  const File record(std::fopen(path.c_str(), "ab"));
  const std::string line = cat(checksum_of(text), ' ', key_of(file), '\n');
  if (!record || std::fputs(line.c_str(), record.get()) < 0 || std::fflush(record.get()) != 0) {
    fail_with_errno("write", path.native());
  }
}

}  // namespace boxcar
