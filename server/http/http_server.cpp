#include "server/http/http_server.h"

#include <unistd.h>

#include <algorithm>
#include <set>
#include <thread>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include "server/http/connection.h"

namespace boxcar {

namespace asio = boost::asio;

struct HttpServer::State {
  using Connections = std::set<std::shared_ptr<Connection>>;

  State(Listener& listener, const Router& router, const HttpOptions& options)
      : listener(listener), environment{router, options, std::make_shared<asio::io_context>(1)} {}

  void add(int socket) {
    const bool has_room =
        connections.size() < static_cast<size_t>(environment.options.max_connections) ||
        close_longest_idle();
    std::shared_ptr<Connection> connection;
    try {
      connection = Connection::make(environment, socket, [this](const auto& closed) {
        connections.erase(closed);
        if (environment.stopping && connections.empty()) cut_off.cancel();
      });
    } catch (const boost::system::system_error&) {
      ::close(socket);  // The kernel will not watch another socket.
      return;
    }
    connections.insert(connection);
    if (has_room) return connection->start();
    connection->abort(
        error_response(503, "too many connections. Try again, or raise --max-http-connections"));
  }

  /// So that connections which send nothing cannot lock out a health check.
  bool close_longest_idle() const {
    const auto since = [](const auto& one) { return one->idle_since().value_or(kNoDeadline); };
    const auto found = std::min_element(
        connections.begin(), connections.end(),
        [&](const auto& one, const auto& other) { return since(one) < since(other); });
    if (found == connections.end() || !(*found)->idle_since()) return false;
    std::shared_ptr(*found)->close();
    return true;
  }

  void drain(TimePoint until) {
    const HttpResponse stopping = error_response(503, "the server is stopping. Try again");
    environment.stopping = true;
    cut_off.expires_at(until);
    cut_off.async_wait([this, stopping](boost::system::error_code) {
      for (const auto& connection : Connections(connections)) connection->abort(stopping);
      environment.context->stop();
    });
    for (const auto& connection : Connections(connections)) {
      if (connection->idle_since()) {
        connection->close();
      } else if (!connection->owes_response()) {
        connection->abort(stopping);
      }
    }
    if (connections.empty()) cut_off.cancel();
  }

  Listener& listener;
  ConnectionEnvironment environment;
  asio::steady_timer cut_off{*environment.context};
  Connections connections;
  std::thread thread;
};

HttpServer::HttpServer(Listener& listener, const Router& router, const HttpOptions& options)
    : state_(std::make_unique<State>(listener, router, options)) {
  asio::io_context& context = *state_->environment.context;
  state_->thread = std::thread([&context] {
    const auto keep_running = asio::make_work_guard(context);
    context.run();
  });
  listener.start([this, &context](int socket) {
    asio::post(context, [this, socket] { state_->add(socket); });
  });
}

HttpServer::~HttpServer() { stop(steady_now()); }

void HttpServer::stop(TimePoint until) {
  if (!state_->thread.joinable()) return;
  state_->listener.stop();
  asio::post(*state_->environment.context, [this, until] { state_->drain(until); });
  state_->thread.join();
}

}  // namespace boxcar
