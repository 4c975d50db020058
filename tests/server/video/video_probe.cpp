// For each frame of the source in $SOURCE, prints "INDEX SECONDS WIDTH HEIGHT", a newline and the
// pixels. Its arguments are `every`, the stall timeout and the most frames.

#include <cstdlib>
#include <future>
#include <iomanip>
#include <iostream>

#include "engine/base/error_of.h"
#include "server/video/video_reader.h"

int main(int argc, char** argv) {
  using namespace boxcar;
  const char* source = std::getenv("SOURCE");
  if (argc != 4 || source == nullptr) return 2;
  const std::optional<Error> error = error_of([&] {
    VideoOptions options;
    options.every = std::stoll(argv[1]);
    options.stall_timeout = Seconds(std::stod(argv[2]));
    // The decoder must outlast the thread that made the reader.
    const auto reader = std::async(std::launch::async, [&] {
                          return std::make_unique<VideoReader>(source, options);
                        }).get();
    for (int64_t left = std::stoll(argv[3]); left > 0; --left) {
      const std::optional<VideoFrame> frame = reader->next();
      if (!frame) break;
      std::cout << frame->index << ' ' << std::setprecision(12) << frame->seconds << ' '
                << frame->size.width << ' ' << frame->size.height << '\n'
                << frame->pixels << std::flush;
    }
  });
  if (error) std::cerr << without_secrets(source) << ": " << error->what() << '\n';
  return error ? 1 : 0;
}
