#include "server/quantize/output_folder.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <random>

#include "engine/base/error.h"
#include "engine/models/checkpoint/read_model.h"
#include "server/files/files.h"

namespace boxcar {
namespace {

namespace fs = std::filesystem;

void check(const std::error_code& error, std::string_view action, const fs::path& path) {
  require(!error, "cannot ", action, ' ', quote_path(path), ": ", error.message());
}

/// Waits until a file, or a folder's list, is on the disk.
void make_durable(const fs::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  // Some file systems cannot do it for a folder.
  const bool done = descriptor >= 0 && (fsync(descriptor) == 0 || errno == EINVAL);
  const std::error_code error(done ? 0 : errno, std::generic_category());
  if (descriptor >= 0) close(descriptor);
  check(error, "write", path);
}

void move(const fs::path& from, const fs::path& to) {
  std::error_code error;
  fs::rename(from, to, error);
  check(error, "write", to);
  make_durable(to.parent_path());
}

/// A hidden folder on the target's file system, which goes when this does.
class Staging {
 public:
  explicit Staging(const fs::path& target) {
    std::error_code error;
    fs::path home = target;
    while (!fs::exists(home, error) && home.has_relative_path()) home = home.parent_path();
    path = home / cat(".boxcar-partial-", std::random_device()());
    fs::create_directory(path, error);
    check(error, "write in", home);
  }
  ~Staging() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;

  void fill(const QuantizedFiles& files) const {
    write_file(path / kModelYaml, files.model_yaml);
    write_file(path / kQuantizedWeights, files.weights);
  }

  fs::path path;
};

/// Puts `staging`, which is inside `folder`, in its place in one step. The old folder is then
/// `staging`. It cannot be done for a mount, or on some file systems.
bool exchange(Staging& staging, const fs::path& folder) {
  std::error_code error;
  const fs::path beside = folder.parent_path() / staging.path.filename();
  fs::permissions(staging.path, fs::status(folder, error).permissions(), error);
  fs::rename(staging.path, beside, error);
  if (error) return false;
  staging.path = beside;
  if (renameat2(AT_FDCWD, beside.c_str(), AT_FDCWD, folder.c_str(), RENAME_EXCHANGE) != 0) {
    return false;
  }
  make_durable(folder.parent_path());
  return true;
}

/// Whether it holds nothing but a model and its staging, and is not the working directory.
bool may_exchange(const fs::path& folder) {
  std::error_code error;
  return fs::exists(folder / kModelYaml, error) && !fs::equivalent(folder, ".", error) &&
         std::distance(fs::directory_iterator(folder, error), {}) == 3;
}

bool holds_quantized_model(const fs::path& folder) {
  try {
    return SafetensorsIndex(InputFile(folder / kQuantizedWeights)).is_quantized();
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

OutputFolder::OutputFolder(const fs::path& path, bool replace) : replace_(replace) {
  require(!path.empty(), "--output is empty; name a folder");
  std::error_code error;
  path_ = fs::weakly_canonical(fs::absolute(path, error), error);
  check(error, "write", path);
  if (!path_.has_filename()) path_ = path_.parent_path();
  check_free();
  const Staging trial(path_);
}

void OutputFolder::check_free() const {
  std::error_code error;
  if (!fs::exists(path_, error)) return;
  require(fs::is_directory(path_, error), quote_path(path_),
          " is a file; give --output a new folder");
  if (list_folder(path_).empty()) return;
  require(holds_quantized_model(path_), quote_path(path_),
          " is not empty; give --output a new folder");
  require(replace_, quote_path(path_), " holds a quantized model; add --force to replace it");
}

Checkpoint OutputFolder::try_out(const QuantizedFiles& files) const {
  const Staging staging(path_);
  staging.fill(files);
  return read_local_folder(staging.path, {});
}

void OutputFolder::write(const QuantizedFiles& files) const {
  check_free();
  Staging staging(path_);
  staging.fill(files);
  for (const char* name : {kModelYaml, kQuantizedWeights, "."}) make_durable(staging.path / name);
  if (staging.path.parent_path() != path_) {
    std::error_code error;
    fs::create_directories(path_.parent_path(), error);
    check(error, "make", path_.parent_path());
    return move(staging.path, path_);
  }
  if (may_exchange(path_) && exchange(staging, path_)) return;
  // The settings go first, so that the weights are never there without them.
  for (const char* name : {kModelYaml, kQuantizedWeights}) move(staging.path / name, path_ / name);
}

}  // namespace boxcar
