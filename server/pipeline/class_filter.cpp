#include "server/pipeline/class_filter.h"

#include <charconv>
#include <map>
#include <string_view>

#include "engine/base/error.h"

namespace boxcar {

ClassFilter::ClassFilter(const std::vector<std::string>& wanted,
                         const std::vector<std::string>& labels) {
  if (wanted.empty()) return;
  require(wanted.size() <= kMostEntries, "the class filter has ", wanted.size(),
          " entries, and the most is ", kMostEntries);
  std::map<std::string_view, bool> is_label;
  for (const std::string& name : wanted) is_label[name] = false;

  kept_.resize(labels.size());
  for (size_t id = 0; id < labels.size(); ++id) {
    if (const auto found = is_label.find(labels[id]); found != is_label.end()) {
      kept_[id] = found->second = true;
    }
  }
  for (const auto& [name, known] : is_label) {
    if (known) continue;
    size_t id = 0;
    const auto parsed = std::from_chars(name.data(), name.data() + name.size(), id);
    if (parsed.ec != std::errc() || parsed.ptr != name.data() + name.size()) {
      fail(Code::kInvalidArgument, "the model has no label ", quote(name), "; did you mean ",
           quote(nearest(name, labels)), "?");
    }
    require(id < labels.size(), "the model has no label id ", id, "; its ids go up to ",
            labels.size() - 1);
    kept_[id] = true;
  }
}

}  // namespace boxcar
