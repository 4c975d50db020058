#include "server/cli/videos.h"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <nlohmann/json.hpp>
#include <thread>

#include "engine/base/error_of.h"
#include "preprocessing/draw/draw.h"
#include "server/base/log.h"
#include "server/cli/stop_signals.h"
#include "server/files/files.h"
#include "server/files/output_file.h"
#include "server/pipeline/reply_json.h"
#include "server/video/video_source.h"
#include "server/video/video_writer.h"

namespace boxcar {
namespace {

namespace fs = std::filesystem;

/// Turns SIGINT and SIGTERM into a stop, for as long as it lives.
class Interruption {
 public:
  Interruption()
      : thread_([this] {
          signals_.wait();
          stop_.request_stop();
        }) {}
  ~Interruption() { signals_.interrupt(); }

  std::stop_token token() const { return stop_.get_token(); }

 private:
  StopSignals signals_;
  std::stop_source stop_;
  std::jthread thread_;
};

std::string frame_json(const std::string& name, const VideoFrame& frame, const Reply& reply) {
  Json rest = reply_object(name, reply);
  rest.erase("source");
  // A Json's floats could not tell a day's frames apart.
  const double seconds = std::round(frame.seconds * 1e6) / 1e6;
  return cat(R"({"source":)", json_string(name), R"(,"frame":)", frame.index, R"(,"time":)",
             nlohmann::json(seconds).dump(), ',', json_text(rest).substr(1), '\n');
}

/// Frames count from 1 there. Without tracks, every id is -1, as in a det.txt.
std::string mot_rows(const VideoFrame& frame, const Detections& found, bool tracked) {
  std::string rows;
  for (size_t i = 0; i < found.size(); ++i) {
    const TrackId id = found.track_ids.empty() ? std::nullopt : found.track_ids[i];
    if (tracked && !id) continue;
    const auto [x1, y1, x2, y2] = found.boxes[i];
    rows += cat(frame.index + 1, ',', id.value_or(-1), ',', std::fixed, std::setprecision(2), x1,
                ',', y1, ',', x2 - x1, ',', y2 - y1, ',', std::setprecision(4), found.scores[i],
                ",-1,-1,-1\n");
  }
  return rows;
}

}  // namespace

Videos::Videos(Options options, const std::vector<std::string>& sources)
    : options_(std::move(options)) {
  if (sources.empty()) return;
  check_ffmpeg();
  if (options_.draw.empty()) return;
  VideoWriter::check_encoder();
  std::error_code error;
  fs::create_directories(options_.draw, error);
  require(!error, "--draw: cannot make the folder ", quote(options_.draw), ": ", error.message());
  for (const std::string& source : sources) taken_.insert(fs::canonical(source, error));
}

Videos::Outcome Videos::detect(ImageService& service, const std::string& source) {
  const Interruption interruption;
  DetectVideoOptions detecting = options_.detecting;
  detecting.reading.cancelled = interruption.token();
  const std::optional<Error> error = error_of([&] {
    if (options_.draw.empty()) return print_frames(service, source, detecting, {});
    draw_frames(service, source, detecting);
  });
  if (error && std::ferror(stdout) != 0) fail(error->code(), error->what());
  if (interruption.token().stop_requested() && (!error || error->code() == Code::kCancelled)) {
    return Outcome::kInterrupted;
  }
  if (!error) return Outcome::kDone;
  const std::string name = without_secrets(source);
  if (!options_.mot) print(reply_json(name, {.error = error}) + '\n');
  log_error(cat(quote(name), ": ", error->what()));
  return Outcome::kFailed;
}

void Videos::print_frames(ImageService& service, const std::string& source,
                          const DetectVideoOptions& detecting,
                          const std::function<void(VideoFrame, const Reply&)>& also) const {
  const std::string name = without_secrets(source);
  detect_video(service, source, detecting, [&](VideoFrame frame, const Reply& reply) {
    print(options_.mot ? mot_rows(frame, reply.detections, detecting.request.track)
                       : frame_json(name, frame, reply));
    if (also) also(std::move(frame), reply);
  });
}

void Videos::draw_frames(ImageService& service, const std::string& source,
                         DetectVideoOptions detecting) {
  detecting.keeps_pixels = true;
  std::optional<Error> error;
  write_output(drawing_path(source), [&](std::FILE* file) {
    VideoWriter writer(fileno(file));
    bool any = false;
    const auto draw = [&](VideoFrame frame, const Reply& reply) {
      draw_detections(reinterpret_cast<uint8_t*>(frame.pixels.data()), frame.size, reply.detections,
                      reply.details);
      writer.write(std::move(frame));
      any = true;
    };
    // The frames that came before a failure are kept.
    error = error_of([&] { print_frames(service, source, detecting, draw); });
    if (error && !any) fail(error->code(), error->what());
    writer.finish();
  });
  if (error) fail(error->code(), error->what());
}

/// As with pictures, it replaces no file but an earlier run's drawing.
fs::path Videos::drawing_path(const std::string& source) {
  std::string stem = fs::path(without_secrets(source)).stem();
  // A URL with no path would give a part of its host.
  if (is_url(source) && (stem.empty() || std::ranges::count(without_secrets(source), '/') < 3)) {
    stem = "stream";
  }
  const fs::path folder = options_.draw;
  for (int copy = 1;; ++copy) {
    const std::string name = copy == 1 ? cat(stem, ".mp4") : cat(stem, '-', copy, ".mp4");
    if (may_write_output(folder / name) && taken_.insert(fs::canonical(folder) / name).second) {
      return folder / name;
    }
  }
}

}  // namespace boxcar
