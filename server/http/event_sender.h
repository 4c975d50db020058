#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>

#include <boost/asio/steady_timer.hpp>

#include "server/http/connection.h"
#include "server/http/transport.h"

namespace boxcar {

/// Sends a response of server-sent events, which is its connection's last. It asks for an event
/// only when the one before has been taken, so a slow client costs the memory of one. It is held by
/// a shared_ptr, and is for the server's thread only.
class EventSender : public std::enable_shared_from_this<EventSender> {
 public:
  EventSender(ConnectionEnvironment& environment, std::shared_ptr<Transport> transport);

  /// Fails as the route does, or if too many are open. Nothing has been sent then.
  void open(const Streamed& route);
  /// Sends `head`, and then the events. Calls `on_end` when there are no more, or the client takes
  /// none for too long.
  void start(std::string head, bool chunked, std::function<void()> on_end);
  /// Sends the event "end" with that response's body, unless another is on its way.
  void send_end(const HttpResponse& error);
  /// Lets go of the events' source. `on_end` is not called after this.
  void stop();

 private:
  void advance();
  void tick();
  void end();
  std::string framed(std::string text) const;
  void write(std::string bytes);

  ConnectionEnvironment& environment_;
  std::shared_ptr<Transport> transport_;
  boost::asio::steady_timer timer_;
  std::function<void()> check_key_;
  std::function<void()> on_end_;
  std::string output_;
  TimePoint last_write_;
  bool chunked_ = true;
  bool writing_ = false;
  bool ending_ = false;
  std::atomic<bool> woken_ = false;
  std::unique_ptr<EventSource> source_;  ///< Last, since its `wake` uses the rest.
};

}  // namespace boxcar
