#include "server/pipeline/model.h"

#include <atomic>
#include <utility>

#include "engine/batching/scheduler_options.h"
#include "server/base/parsing.h"

namespace boxcar {
namespace {

std::string new_key() {
  static std::atomic<uint64_t> keys = 0;
  return std::to_string(++keys);
}

void set_batching(const std::string& key, const Datum& value, ModelBatching& batching) {
  if (key == "max_batch_size") {
    batching.max_batch_size = value.as_int(1, kLargestBatch);
  } else if (key == "max_batch_wait") {
    batching.max_batch_wait = parse_duration(value.as_string());
  } else if (key == "max_batch_time") {
    batching.max_batch_time = parse_duration(value.as_string());
  } else {
    batching.max_queue = value.as_int(1, kLongestQueue);
  }
}

ModelBatching read_batching(const Settings& settings) {
  const std::vector<std::string> keys = {"max_batch_size", "max_batch_wait", "max_batch_time",
                                         "max_queue"};
  ModelBatching batching;
  const Datum* given = settings.find("batching");
  if (given == nullptr || given->is_null()) return batching;
  with_context("batching", [&] {
    for (const std::string& key : given->keys()) {
      const std::string known = nearest(key, keys);
      require(key == known, "unknown key ", quote(key), "; did you mean '", known, "'?");
      const Datum& value = *given->find(key);
      if (!value.is_null()) with_context(key, [&] { set_batching(key, value, batching); });
    }
  });
  return batching;
}

}  // namespace

Model::Model(std::string name, int64_t version, std::vector<DeviceHandle> devices,
             const Settings& settings)
    : name(std::move(name)),
      version(version),
      key(new_key()),
      devices(std::move(devices)),
      batching(read_batching(settings)) {}

std::string Model::device_names() const {
  std::string names = device().name;
  for (size_t i = 1; i < devices.size(); ++i) {
    const std::string& other = devices[i]->name;
    names += ',' + other.substr(other.find(':') + 1);
  }
  return names;
}

// Twice their float32 size, since Winograd's filters are four times as large as the plain ones.
size_t Model::host_bytes() const {
  return device().memory > 0 ? 0 : 2 * sizeof(float) * static_cast<size_t>(info().parameters);
}

}  // namespace boxcar
