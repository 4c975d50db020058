#include "engine/models/parts/weights.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <utility>

#include "engine/base/error.h"

namespace boxcar {
namespace {

bool all_finite(std::span<const float> values) {
  // Adding one to a full exponent, that of an infinity or a NaN, carries into the sign bit.
  uint32_t carries = 0;
  for (const float value : values) {
    carries |= (std::bit_cast<uint32_t>(value) & 0x7f800000U) + 0x00800000U;
  }
  return (carries & 0x80000000U) == 0;
}

}  // namespace

Weights::Weights(NamedTensors tensors) {
  while (!tensors.empty()) {
    const auto next = tensors.extract(tensors.begin());
    const std::string& name = next.key();
    if (!name.ends_with("num_batches_tracked")) entries_[name] = {name, std::move(next.mapped())};
  }
}

void Weights::rename(const std::function<std::string(std::string)>& new_name) {
  decltype(entries_) renamed;
  for (auto& [name, entry] : entries_) {
    const auto [place, is_new] = renamed.try_emplace(new_name(name), entry);
    if (!is_new) {
      fail(Code::kInvalidArgument, quote(place->second.name_in_file), " and ",
           quote(entry.name_in_file), " are the same weight; save one model's state_dict() alone");
    }
  }
  entries_ = std::move(renamed);
}

std::vector<std::string> Weights::names() const {
  std::vector<std::string> names;
  names.reserve(entries_.size());
  for (const auto& entry : entries_) names.push_back(entry.first);
  return names;
}

bool Weights::has_prefix(std::string_view prefix) const {
  const auto first = entries_.lower_bound(prefix);
  return first != entries_.end() && first->first.starts_with(prefix);
}

int Weights::count(const std::string& list) const {
  const std::string prefix = list + ".";
  int count = 0;
  for (auto entry = entries_.lower_bound(prefix);
       entry != entries_.end() && entry->first.starts_with(prefix); ++entry) {
    const std::string& name = entry->first;
    uint16_t index = 0;
    if (std::from_chars(name.data() + prefix.size(), name.data() + name.size(), index).ec ==
        std::errc{}) {
      count = std::max(count, index + 1);
    }
  }
  return count;
}

Shape Weights::shape(const std::string& name, int rank) const {
  const auto entry = entries_.find(name);
  require(entry != entries_.end(), "the weight ", name,
          " is missing; save the whole model's state_dict()");
  const TensorType& type = entry->second.tensor.type;
  if (type.dtype != DType::kF32 || type.rank() != rank || type.elements() == 0) {
    fail(Code::kInvalidArgument, "the weight ", quote(entry->second.name_in_file), " is ",
         to_string(type), ", where this architecture has floats of rank ", rank);
  }
  return type.shape;
}

Tensor Weights::look_at(const std::string& name, int rank) const {
  shape(name, rank);
  return entries_.find(name)->second.tensor;
}

Tensor Weights::take(const std::string& name, int rank) {
  taken_elements_ += element_count(shape(name, rank));
  Entry entry = std::move(entries_.extract(name).mapped());
  const std::span<const float> values = entry.tensor.values<const float>();
  // Saving in half precision makes a large variance infinite, which only silences its channel.
  const auto is_variance = [](float value) { return value > -INFINITY; };
  require(name.ends_with(".running_var") ? std::ranges::all_of(values, is_variance)
                                         : all_finite(values),
          "the weight ", quote(entry.name_in_file),
          " holds a NaN or an infinity; training may have diverged, so try an earlier checkpoint");
  return std::move(entry.tensor);
}

bool Weights::discard(std::string_view prefix) {
  const auto matches = [&](const auto& entry) { return entry.first.starts_with(prefix); };
  return std::erase_if(entries_, matches) > 0;
}

std::vector<std::string> Weights::unused() const {
  std::vector<std::string> names;
  names.reserve(entries_.size());
  for (const auto& entry : entries_) names.push_back(quote(entry.second.name_in_file));
  return names;
}

std::string replaced(std::string name, std::string_view from, std::string_view to) {
  if (const size_t at = name.find(from); at != std::string::npos) name.replace(at, from.size(), to);
  return name;
}

}  // namespace boxcar
