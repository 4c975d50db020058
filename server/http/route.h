#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "server/base/side_thread.h"
#include "server/http/http_message.h"
#include "server/inference/services.h"

namespace boxcar {

/// One body's part in a total of buffered bytes, for as long as it lives.
class BufferShare {
 public:
  explicit BufferShare(std::shared_ptr<std::atomic<size_t>> total) : total_(std::move(total)) {}
  BufferShare(const BufferShare&) = delete;
  ~BufferShare() { resize(0); }

  void resize(size_t bytes) { *total_ += bytes - std::exchange(bytes_, bytes); }

 private:
  std::shared_ptr<std::atomic<size_t>> total_;
  size_t bytes_ = 0;
};

struct Body {
  std::string bytes;
  std::shared_ptr<BufferShare> share;
};

/// A request that its head does not settle.
struct Pending {
  using Done = std::function<void(HttpResponse)>;

  /// Calls `done` once, on any thread, and never throws.
  std::function<void(Body, const Caller&, const Done& done)> run;
  size_t max_body = size_t{64} << 10U;
  const char* cure = "This route takes only a few parameters";
  /// Whether it has to give way while the server's buffers are full.
  bool is_upload = false;
  /// The answer if the body cannot be taken.
  std::function<HttpResponse(const Error&)> refuse = [](const Error& error) {
    return error_response(error);
  };
  /// Set while the sender has yet to show a key, which keeps its body small. It says whether the
  /// start of the body has one, and fails on a wrong one.
  std::function<bool(std::string_view start)> shows_key;
};

/// What a response of server-sent events is made from.
class EventSource {
 public:
  virtual ~EventSource() = default;
  /// The next event's data, as one line, or "" if there is none yet. It never waits.
  virtual std::string take() = 0;
};

/// A request whose answer is events, for as long as its client stays.
struct Streamed {
  /// The source calls `wake`, on any thread, when there may be more to take, and not once it is
  /// destroyed. An Error that this throws becomes the response.
  std::function<std::unique_ptr<EventSource>(const std::function<void()>& wake)> open;
  /// Fails once the request's key no longer allows it. The router sets it.
  std::function<void()> check_key;
};

using Routed = std::variant<HttpResponse, Pending, Streamed>;

/// A request that has matched a route.
struct Match {
  /// What stood for the pattern's {name}, unescaped, or "" if it has none. Fails on a wrong escape.
  std::string part(std::string_view name) const;

  const HttpHead& head;
  std::map<std::string_view, std::string_view> parts;
  std::string_view query;
  std::shared_ptr<const CallRecord> call;
};

enum class KeyPlace { kHeader, kHeaderOrForm };

struct Route {
  std::string method;   ///< GET takes HEAD too.
  std::string pattern;  ///< Such as /v1/models/{model}/detect.
  Right right;
  /// An Error that it throws becomes the response.
  std::function<Routed(const Match&)> handle;
  KeyPlace key_place = KeyPlace::kHeader;
};

/// Health, metrics, the page and the OpenAPI document.
std::vector<Route> server_routes(const Services& services);
/// /v1. Here and below, a large body is taken apart on `side_thread`.
std::vector<Route> detector_routes(const Services& services, SideThread& side_thread);
/// /v1/cameras.
std::vector<Route> camera_routes(const Services& services);
/// /v2. Large JSON is read and written on `json_thread`.
std::vector<Route> inference_routes(const Services& services, SideThread& json_thread);
/// /v1/vision. `usual_name` is the model behind /v1/vision/detection, or "" for the only one.
std::vector<Route> deepstack_routes(const Services& services, SideThread& side_thread,
                                    const std::string& usual_name);
/// /predictions and /ping.
std::vector<Route> torchserve_routes(const Services& services, SideThread& side_thread);
/// /models.
std::vector<Route> hugging_face_routes(const Services& services, SideThread& side_thread);

// An error's JSON, as those servers' clients read it.
std::string deepstack_error(int status, std::string_view message);
std::string torchserve_error(int status, std::string_view message);

void check_body_is_not_compressed(const HttpHead& head);
/// Fails on a body that is a form, or is compressed.
void check_body_is_bare(const HttpHead& head);

}  // namespace boxcar
