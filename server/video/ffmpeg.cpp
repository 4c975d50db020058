#include "server/video/ffmpeg.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <sstream>

#include "engine/base/error.h"
#include "server/base/parsing.h"

namespace boxcar {
namespace {

constexpr const char* kCure =
    "install the package ffmpeg, as with 'sudo apt install ffmpeg', and have it on the PATH";
constexpr std::pair kRelease44(58, 76);

std::string find_program() {
  const char* folders = std::getenv("PATH");
  for (const std::string_view folder : split_all(folders ? folders : "/usr/bin:/bin", ':')) {
    const std::string path = cat(folder, "/ffmpeg");
    std::error_code ignored;
    if (!folder.empty() && std::filesystem::is_regular_file(path, ignored) &&
        access(path.c_str(), X_OK) == 0) {
      return path;
    }
  }
  fail(Code::kUnsupported, "video needs the program ffmpeg, which was not found; ", kCure);
}

std::vector<std::string> environment() {
  std::vector<std::string> variables = {"AV_LOG_FORCE_NOCOLOR=1"};
  for (const char* name : {"PATH", "HOME", "LD_LIBRARY_PATH", "SSL_CERT_FILE", "SSL_CERT_DIR",
                           "http_proxy", "no_proxy"}) {
    if (const char* value = std::getenv(name)) variables.push_back(cat(name, '=', value));
  }
  return variables;
}

}  // namespace

Ffmpeg::Ffmpeg() : path_(find_program()) {
  const std::string text = ask({"-version"});
  constexpr std::string_view kLibrary = "\nlibavformat";
  const size_t at = text.find(kLibrary);
  std::istringstream version(at == std::string::npos ? "" : text.substr(at + kLibrary.size()));
  char dot = 0;
  if (!(version >> format_library_.first >> dot >> format_library_.second)) {
    fail(Code::kUnsupported, quote(path_), " does not run as FFmpeg does: for -version it gave ",
         quote(text), "; ", kCure);
  }
  if (format_library_ < kRelease44) {
    fail(Code::kUnsupported, quote(path_), " is older than FFmpeg 4.4; install a newer ffmpeg");
  }
}

const Ffmpeg& Ffmpeg::installed() {
  static const Ffmpeg program;
  return program;
}

std::vector<std::string> Ffmpeg::keep_every_frame() const {
  return {at_least_5_1() ? "-fps_mode" : "-vsync", "passthrough"};
}

std::unique_ptr<ChildProcess> Ffmpeg::start(const std::vector<std::string>& arguments,
                                            std::array<int, 3> standard) const {
  std::vector<std::string> all = {path_};
  append(all, arguments);
  return std::make_unique<ChildProcess>(std::move(all), environment(), standard);
}

std::string Ffmpeg::ask(const std::vector<std::string>& arguments) const {
  Pipe output;
  const auto child = start(arguments, {-1, output.to.get(), output.to.get()});
  output.to.close();
  std::string text;
  std::array<char, 4096> block{};
  while (const ssize_t count = read(output.from.get(), block.data(), block.size())) {
    if (count > 0) text.append(block.data(), count);
    if (count < 0 && errno != EINTR) break;
  }
  return text;
}

std::string describe(const ChildProcess::Ending& ending) {
  if (ending.signal == 0) return cat("FFmpeg ended with status ", ending.status);
  return cat("FFmpeg was ended by signal ", ending.signal, " (", strsignal(ending.signal), ")");
}

}  // namespace boxcar
