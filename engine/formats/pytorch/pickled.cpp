#include "engine/formats/pytorch/pickled.h"

#include <algorithm>

namespace boxcar {
namespace {

// Bounds the cost of a look-up, so that walking a pickle stays linear in its size.
constexpr size_t kMaxRecordKeys = 256;

const Pickled& none() {
  static const Pickled value;
  return value;
}

}  // namespace

const Pickled& Pickled::operator[](std::string_view name) const {
  for (size_t i = 0; i < std::min(entries(), kMaxRecordKeys); ++i) {
    if (key(i).is_string() && key(i).text == name) return value(i);
  }
  return none();
}

const Pickled& Pickled::item(size_t index) const {
  return index < items.size() ? *items[index] : none();
}

const Pickled& Pickled::argument(size_t index) const {
  return arguments != nullptr ? arguments->item(index) : none();
}

const Pickled& Pickled::attributes() const {
  if (state == nullptr) return none();
  // A class with __slots__ has the pair (__dict__, slots) for its state.
  return state->kind == Kind::kSequence ? state->item(0) : *state;
}

std::string_view Pickled::class_path() const {
  if (callee == nullptr) return {};
  // torch's older format keeps a module's class outside, as ("module", class, file, source).
  const Pickled& type = callee->kind == Kind::kPersistent ? callee->argument(1) : *callee;
  return type.kind == Kind::kGlobal ? type.text : std::string_view();
}

std::string_view Pickled::class_name() const { return last_part(class_path()); }

std::string_view last_part(std::string_view dotted) { return dotted.substr(dotted.rfind('.') + 1); }

}  // namespace boxcar
