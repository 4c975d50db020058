#include "server/cameras/camera_options.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "engine/base/error.h"
#include "server/base/parsing.h"
#include "server/video/video_source.h"

namespace boxcar {
namespace {

constexpr size_t kLongestName = 64;
constexpr size_t kMostCameras = 1024;
constexpr size_t kLongestLine = 8192;

bool is_camera_name(std::string_view name) {
  return !name.empty() && name.size() <= kLongestName &&
         std::ranges::all_of(
             name, [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-'; });
}

std::string_view without_blanks(std::string_view text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(" \t\r\n") - first + 1);
}

void check_url(const std::string& url) {
  require(std::ranges::none_of(url, [](unsigned char c) { return std::iscntrl(c) != 0; }),
          "its URL has a control character; give each camera a --camera or a line of its own");
  if (is_url(url)) {
    require(url.find("://") == url.rfind("://") || url.find(' ') == std::string::npos,
            "it has several URLs; give each camera a --camera or a line of its own");
    return StreamUrl(url).check();
  }
  std::error_code ignored;
  require(is_camera_device(url) || std::filesystem::is_regular_file(url, ignored),
          "expected a URL that starts with rtsp:// or http://, a device such as /dev/video0, or a ",
          "video file that exists");
}

void set(CameraOptions& camera, std::string_view key, std::string_view value) {
  if (key == "model") {
    camera.model = value;
  } else if (key == "fps") {
    camera.fps = with_context(key, [&] { return parse_number(value, 0, 1000); });
  } else if (const RequestOption* option = find_request_option(key)) {
    if (const auto* list = std::get_if<RequestOption::List>(&option->member)) {
      (camera.request.*(*list)).clear();
    }
    with_context(key, [&] { option->parse(value, camera.request); });
  } else {
    std::vector<std::string> keys = {"model", "fps"};
    for (const RequestOption& known : request_options()) keys.emplace_back(known.name);
    fail(Code::kInvalidArgument, "unknown key ", quote(key), "; the keys are ", join(keys));
  }
}

}  // namespace

void add_camera(std::string_view text, std::vector<CameraOptions>& cameras) {
  const size_t equals = text.find('=');
  const std::string_view name = without_blanks(text.substr(0, equals));
  require(equals != std::string_view::npos && is_camera_name(name),
          "expected NAME=URL, as in door=rtsp://HOST/stream, with a name of 1 to ", kLongestName,
          " letters, digits, '_' and '-'");
  require(std::ranges::count(cameras, name, &CameraOptions::name) == 0, "two cameras are named ",
          quote(name), "; give each a name of its own");
  require(cameras.size() < kMostCameras, "a server takes at most ", kMostCameras, " cameras");
  const std::string url(without_blanks(text.substr(equals + 1)));
  with_context(cat("camera ", quote(name)), [&] { check_url(url); });
  CameraOptions& camera = cameras.emplace_back();
  camera.name = name;
  camera.url = url;
}

void add_cameras_from(const std::string& path, std::vector<CameraOptions>& cameras) {
  require(path.find("://") == std::string::npos,
          "expected a file of NAME=URL lines; give a URL itself with --camera");
  std::ifstream file(path);
  require(file.is_open(), "cannot read ", quote(path), ": ",
          std::generic_category().message(errno));
  const size_t before = cameras.size();
  std::array<char, kLongestLine> buffer{};
  for (int number = 1; file.getline(buffer.data(), buffer.size()); ++number) {
    const std::string_view line = without_blanks(buffer.data());
    if (line.empty() || line.starts_with('#')) continue;
    with_context(cat(quote(path), ", line ", number), [&] { add_camera(line, cameras); });
  }
  require(file.eof() && cameras.size() > before, quote(path),
          " is no list of cameras; write a line of NAME=URL for each");
}

void apply_camera_settings(const std::vector<std::string>& settings,
                           std::vector<CameraOptions>& cameras) {
  std::vector<std::string> names;
  names.reserve(cameras.size());
  for (const CameraOptions& camera : cameras) names.push_back(camera.name);
  for (const bool for_one : {false, true}) {
    for (const std::string_view setting : settings) {
      const size_t equals = setting.find('=');
      require(equals != std::string_view::npos && setting.find("://") == std::string_view::npos,
              "expected KEY=VALUE or NAME.KEY=VALUE, as in door.threshold=0.5");
      const std::string_view key = setting.substr(0, equals);
      const std::string_view value = setting.substr(equals + 1);
      const size_t dot = key.find('.');
      if ((dot != std::string_view::npos) != for_one) continue;
      if (!for_one) {
        for (CameraOptions& camera : cameras) set(camera, key, value);
        continue;
      }
      const std::string_view name = key.substr(0, dot);
      const auto camera = std::ranges::find(cameras, name, &CameraOptions::name);
      require(camera != cameras.end(), "no camera is named ", quote(name), "; there are ",
              join_some(names));
      set(*camera, key.substr(dot + 1), value);
    }
  }
}

}  // namespace boxcar
