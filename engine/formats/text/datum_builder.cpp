#include "engine/formats/text/datum_builder.h"

#include <utility>

#include "engine/base/error.h"

namespace boxcar {
namespace {

constexpr size_t kMaxDepth = 32;
constexpr size_t kMaxValues = 500'000;
constexpr size_t kMaxKeys = 30'000;  // A Datum finds a key by scanning.
constexpr size_t kBytesPerValue = 64;

}  // namespace

void DatumBuilder::add(const Datum& value) {
  count(value, open_.size());
  if (value.kind() == Datum::Kind::kString && !is_utf8(value.as_string())) {
    fail(Code::kInvalidArgument, quote(value.as_string()), " is not UTF-8; save the file as UTF-8");
  }
  if (open_.empty() || !open_.back().is_map ||
      open_.back().keys.size() > open_.back().values.size()) {
    place(value);
    return;
  }
  require(!value.is_null() && !value.is_list() && !value.is_map(), "a key must be text");
  Open& map = open_.back();
  if (!map.seen.insert(value.as_string()).second) {
    fail(Code::kInvalidArgument, "the key ", quote(value.as_string()), " appears twice; keep one");
  }
  if (map.keys.size() == kMaxKeys) fail(Code::kTooLarge, "a mapping has over ", kMaxKeys, " keys");
  map.keys.push_back(value.as_string());
}

void DatumBuilder::open(bool is_map) {
  require(open_.empty() || !open_.back().is_map ||
              open_.back().keys.size() > open_.back().values.size(),
          "a list or a mapping stands where a key should; is a bracket left open?");
  spend(1, open_.size() + 1);
  open_.push_back({is_map});
}

const Datum& DatumBuilder::close() {
  Open done = std::move(open_.back());
  open_.pop_back();
  done.values.resize(done.is_map ? done.keys.size() : done.values.size());
  return place(done.is_map ? Datum::map(std::move(done.keys), std::move(done.values))
                           : Datum::list(std::move(done.values)));
}

void DatumBuilder::count(const Datum& value, size_t depth) {
  if (value.is_list()) {
    spend(1, depth + 1);
    for (const Datum& item : value.as_list()) count(item, depth + 1);
  } else if (value.is_map()) {
    // Scanning for each key costs time, which is charged as size.
    spend(1 + value.keys().size() * value.keys().size() / 1024, depth + 1);
    for (const std::string& key : value.keys()) {
      spend(1 + key.size() / kBytesPerValue, depth);
      count(*value.find(key), depth + 1);
    }
  } else {
    spend(1 + (value.is_null() ? 0 : value.as_string().size() / kBytesPerValue), depth);
  }
}

void DatumBuilder::spend(size_t values, size_t depth) {
  if (depth > kMaxDepth) fail(Code::kTooLarge, "values are nested over ", kMaxDepth, " deep");
  values_ += values;
  if (values_ > kMaxValues) fail(Code::kTooLarge, "it expands to over ", kMaxValues, " values");
}

const Datum& DatumBuilder::place(Datum value) {
  if (open_.empty()) return result_ = std::move(value);
  return open_.back().values.emplace_back(std::move(value));
}

}  // namespace boxcar
