#include "engine/models/settings/transformers_config.h"

#include <charconv>

#include "engine/base/error.h"
#include "engine/formats/text/json.h"

namespace boxcar {
namespace {

constexpr int64_t kMaxLabels = 100'000;

/// transformers sizes the classifier by the count of entries, whatever their ids.
std::vector<std::string> labels_of(const Datum& config, std::vector<std::string>& warnings) {
  std::vector<std::string> labels;
  const Datum* names = find_set(config, "id2label");
  if (names == nullptr) {
    const Datum* count = find_set(config, "num_labels");
    labels.resize(count != nullptr ? count->as_int(1, kMaxLabels) : 2);
    for (size_t id = 0; id < labels.size(); ++id) labels[id] = cat("LABEL_", id);
    return labels;
  }
  for (size_t id = 0; id < names->keys().size(); ++id) labels.push_back(std::to_string(id));
  std::vector<std::string> beyond;
  for (const std::string& key : names->keys()) {
    size_t id = 0;
    const auto parsed = std::from_chars(key.data(), key.data() + key.size(), id);
    if (parsed.ec == std::errc() && parsed.ptr == key.data() + key.size() && id < labels.size()) {
      labels[id] = text_or(*names, key, labels[id]);
    } else {
      beyond.push_back(quote(key));
    }
  }
  if (!beyond.empty()) {
    warnings.push_back(cat("id2label has the ids ", join_some(beyond), ", but the model's run from",
                           " 0 to ", labels.size() - 1, "; give `labels` to name them yourself"));
  }
  return labels;
}

}  // namespace

std::string text_or(const Datum& map, std::string_view key, const std::string& otherwise) {
  const Datum* value = find_set(map, key);
  return value == nullptr ? otherwise : with_context(key, [&] { return value->as_string(); });
}

void copy_setting(const Datum& config, std::string_view key, const Datum& otherwise,
                  Checkpoint& checkpoint) {
  const Datum* value = find_set(config, key);
  checkpoint.settings.set(key, value != nullptr ? *value : otherwise, Source::kFound);
}

void read_config_labels(const Datum& config, Checkpoint& checkpoint) {
  with_context("id2label", [&] {
    checkpoint.settings.set("labels", Datum::strings(labels_of(config, checkpoint.warnings)),
                            Source::kFound);
  });
}

}  // namespace boxcar
