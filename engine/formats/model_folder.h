#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace boxcar {

/// The files of one model, wherever they are.
class ModelFolder {
 public:
  virtual ~ModelFolder() = default;

  /// Where the file can be read, or nothing if the folder lacks it. May download it.
  virtual std::optional<std::filesystem::path> find(const std::string& name) = 0;

  /// The name of the weights file, for when the user names none. Fails unless that is clear.
  virtual std::string default_weights() = 0;

  /// Whether it is known, without a download, to hold ONNX files and no other weights.
  virtual bool has_only_onnx() const { return false; }
};

/// A folder on disk. Not thread-safe.
class LocalFolder final : public ModelFolder {
 public:
  explicit LocalFolder(std::filesystem::path path) : path_(std::move(path)) {}

  std::optional<std::filesystem::path> find(const std::string& name) override;
  std::string default_weights() override;
  bool has_only_onnx() const override;

  /// The files whose names end as weights files' do, or else pickles of arrays, sorted.
  std::vector<std::string> weights_files() const;

  /// Whether it has a model.yaml or weights.
  bool holds_model() const;

 private:
  std::filesystem::path path_;
};

inline constexpr const char* kModelYaml = "model.yaml";
inline constexpr const char* kConfigJson = "config.json";

/// The names that transformers gives weights, in its order of preference.
const std::vector<std::string>& transformers_weights_names();

/// Whether the name is that of an index, which lists the shards that hold the weights.
bool is_shard_index(std::string_view name);

/// What a folder holds, without hidden entries, sorted.
std::vector<std::filesystem::path> list_folder(const std::filesystem::path& folder);

}  // namespace boxcar
