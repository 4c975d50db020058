#include "engine/models/checkpoint/published_weights.h"

#include <algorithm>

#include "engine/formats/digest.h"
#include "engine/models/families/family.h"
#include "engine/models/settings/coco_labels.h"

namespace boxcar {

void PublishedWeights::describe(Settings& settings) const {
  settings.set("architecture", Datum::string(std::string(builder)), Source::kFound);
  settings.set(
      "labels",
      people_only ? Datum::strings({"no person", "person"}) : Datum::strings(coco_labels()),
      Source::kFound);
  if (people_only) settings.set("keypoint_names", Datum::string("coco"), Source::kFound);
  settings.set("batch_norm_eps", Datum::number(batch_norm_eps), Source::kFound);
}

std::string_view PublishedWeights::sha256_prefix() const {
  const size_t start = file.rfind('-') + 1;
  return file.substr(start, file.rfind('.') - start);
}

std::vector<const PublishedWeights*> published_weights() {
  std::vector<const PublishedWeights*> all;
  for (const Family& family : families()) {
    for (const PublishedWeights& weights : family.published) {
      if (std::ranges::count(all, weights.builder, &PublishedWeights::builder) == 0)
        all.push_back(&weights);
    }
  }
  return all;
}

const PublishedWeights* identify_published(const InputFile& file, const NamedTensors& weights) {
  std::string hash;
  for (const Family& family : families()) {
    for (const PublishedWeights& published : family.published) {
      const auto found = weights.find(std::string(published.telltale.name));
      if (found == weights.end() || found->second.type.elements() != published.telltale.elements)
        continue;
      if (hash.empty()) hash = sha256(file);
      if (hash.starts_with(published.sha256_prefix())) return &published;
    }
  }
  return nullptr;
}

}  // namespace boxcar
