#include "engine/models/families/deformable_detr/heads.h"

#include <algorithm>
#include <utility>

#include "engine/base/text.h"

namespace boxcar::deformable_detr {
namespace {

constexpr const char* kDecoder = "model.decoder.";

std::vector<int> indices_in(const Weights& weights, const std::string& list) {
  std::vector<int> indices;
  for (int i = 0, count = weights.count(list); i < count; ++i) {
    if (weights.has_prefix(cat(list, '.', i, '.'))) indices.push_back(i);
  }
  return indices;
}

bool contains(const std::vector<int>& indices, int index) {
  return std::ranges::find(indices, index) != indices.end();
}

}  // namespace

Heads::Heads(const Weights& weights, std::string list)
    : list_(std::move(list)),
      own_(indices_in(weights, list_)),
      decoders_(indices_in(weights, kDecoder + list_)) {}

std::string Heads::own(int index) const { return cat(list_, '.', index); }
std::string Heads::decoders(int index) const { return kDecoder + own(index); }

std::string Heads::of_decoder(int index) const {
  return contains(decoders_, index) || !contains(own_, index) ? decoders(index) : own(index);
}

std::string Heads::of_model(int index) const {
  if (contains(own_, index)) return own(index);
  if (contains(decoders_, index)) return decoders(index);
  return own(own_.size() == 1 && decoders_.empty() ? own_[0] : index);
}

void Heads::discard_rest(Weights& weights) const {
  weights.discard(list_ + '.');
  weights.discard(kDecoder + list_ + '.');
}

}  // namespace boxcar::deformable_detr
