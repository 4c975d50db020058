// Loads one MODEL and prints what came of it as JSON, for pytest to compare with the frameworks.
//
//     load_probe MODEL [--set KEY=VALUE]... [--values FILE] [--cancel-after BYTES]
//
// --values writes every tensor's float32 elements, in the order of their names.

#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "engine/base/error.h"
#include "server/loading/load_checkpoint.h"

namespace boxcar {
namespace {

using nlohmann::json;

json to_json(const Datum& datum) {
  if (datum.is_null()) return nullptr;
  if (datum.kind() == Datum::Kind::kBool) return datum.as_bool();
  if (datum.is_number()) return datum.as_number();
  if (datum.is_list()) {
    json list = json::array();
    for (const Datum& item : datum.as_list()) list.push_back(to_json(item));
    return list;
  }
  if (!datum.is_map()) return datum.as_string();
  json map = json::object();
  for (const std::string& key : datum.keys()) map[key] = to_json(*datum.find(key));
  return map;
}

void probe(const std::vector<std::string>& arguments, json& report) {
  LoadOptions options{.threads = 2};
  std::ofstream values;
  uint64_t cancel_after = ~uint64_t{0};
  for (size_t i = 1; i + 1 < arguments.size(); i += 2) {
    if (arguments[i] == "--set") options.overrides.push_back(arguments[i + 1]);
    if (arguments[i] == "--values") values.open(arguments[i + 1], std::ios::binary);
    if (arguments[i] == "--cancel-after") cancel_after = std::stoull(arguments[i + 1]);
  }
  bool cancelled = false;
  options.downloads.cancelled = [&] { return cancelled; };
  options.downloads.progress = [&](const DownloadProgress& progress) {
    report["progress"].push_back({progress.file, progress.done, progress.total, progress.ended});
    cancelled = progress.done > cancel_after;
  };
  options.downloads.notice = [&](const std::string& text) {
    report["notices"].push_back(text);
    std::cerr << text << '\n';
  };

  const Checkpoint checkpoint = load_checkpoint(resolve_model(arguments.at(0)), options);
  report["warnings"] = checkpoint.warnings;
  for (const auto& [key, setting] : checkpoint.settings.all()) {
    report[to_string(setting.source)][key] = to_json(setting.value);
  }
  for (const auto& [name, tensor] : checkpoint.weights) {
    report["shapes"].push_back({name, tensor.shape()});
    values.write(tensor.as<char>(), static_cast<std::streamsize>(tensor.type.bytes()));
  }
}

}  // namespace
}  // namespace boxcar

int main(int count, char** arguments) {  // NOLINT(bugprone-exception-escape): that fails the test.
  nlohmann::json report = nlohmann::json::parse(
      R"({"found": {}, "given": {}, "shapes": [], "progress": [], "notices": []})");
  int status = 0;
  try {
    boxcar::probe({arguments + 1, arguments + count}, report);
  } catch (const boxcar::Error& error) {
    report["error"] = error.what();
    status = 1;
  }
  std::cout << report << '\n';
  return status;
}
