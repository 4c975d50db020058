#pragma once

#include <functional>
#include <memory>
#include <optional>

#include <boost/asio/io_context.hpp>

#include "server/http/http_server.h"

namespace boxcar {

/// What a server's connections share. For the server's thread only.
struct ConnectionEnvironment {
  const Router& router;
  HttpOptions options;
  /// Shared with the pipeline's callbacks, which can come after the server has gone.
  std::shared_ptr<boost::asio::io_context> context;
  /// Of bodies that are on their way in or out. In between, they count against the pipeline's
  /// budget.
  std::shared_ptr<std::atomic<size_t>> buffered_bytes = std::make_shared<std::atomic<size_t>>();
  /// Apart from those, of bodies whose senders have yet to show a key, so that they cannot crowd
  /// out the senders who have.
  std::shared_ptr<std::atomic<size_t>> keyless_bytes = std::make_shared<std::atomic<size_t>>();
  int event_streams = 0;
  bool stopping = false;
};

/// One client's socket, and its requests one after another. For the server's thread only.
class Connection {
 public:
  using OnClose = std::function<void(const std::shared_ptr<Connection>&)>;

  /// Takes ownership of `socket`. The caller keeps the connection until `on_close`.
  static std::shared_ptr<Connection> make(ConnectionEnvironment& environment, int socket,
                                          OnClose on_close);
  virtual ~Connection() = default;

  /// Starts reading requests.
  virtual void start() = 0;
  /// Sends `response` if that takes no waiting and none is being sent, and closes.
  virtual void abort(const HttpResponse& response) = 0;
  virtual void close() = 0;

  /// When it was left with no request to work on, or nothing if it has one.
  virtual std::optional<TimePoint> idle_since() const = 0;
  /// Whether a whole request has been read, and its response is not yet sent.
  virtual bool owes_response() const = 0;
};

}  // namespace boxcar
