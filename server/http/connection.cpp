#include "server/http/connection.h"

#include <algorithm>
#include <limits>
#include <stop_token>
#include <utility>

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>

namespace boxcar {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;

constexpr size_t kMaxHeadBytes = size_t{16} << 10U;
/// Beast reads no more at a time than the buffer has room for, which is 512 bytes by default.
constexpr size_t kReadBytes = size_t{64} << 10U;
/// All uploads together may hold this many of the largest bodies, and at least this much.
constexpr size_t kLargestBodiesBuffered = 4;
constexpr size_t kLeastBufferedBytes = size_t{64} << 20U;
/// Without a floor, a byte now and then would hold a connection for ever.
constexpr double kLeastBytesPerSecond = 16 << 10U;

HttpHead head_of(const http::request<http::string_body>& message) {
  const auto field = [&](http::field name) -> std::optional<std::string> {
    if (message.count(name) == 0) return std::nullopt;
    return std::string(message[name]);
  };
  return {.method = std::string(message.method_string()),
          .target = std::string(message.target()),
          .host = field(http::field::host),
          .origin = field(http::field::origin),
          .content_type = field(http::field::content_type).value_or(""),
          .content_encoding = field(http::field::content_encoding).value_or("")};
}

std::string serialize(const HttpResponse& response, bool keep_alive, bool with_body) {
  http::response_header<> head;
  head.result(response.status);
  head.set(http::field::content_type, response.content_type);
  head.set(http::field::content_length, std::to_string(response.body.size()));
  head.set(http::field::connection, keep_alive ? "keep-alive" : "close");
  head.set("X-Content-Type-Options", "nosniff");
  for (const auto& [name, value] : response.headers) head.set(name, value);
  return cat(head, with_body ? std::string_view(response.body) : "");
}

class BeastConnection final : public Connection,
                              public std::enable_shared_from_this<BeastConnection> {
 public:
  BeastConnection(ConnectionEnvironment& environment, int socket, OnClose on_close)
      : environment_(environment),
        on_close_(std::move(on_close)),
        // The protocol only matters for opening a socket, so this does for IPv6 too.
        socket_(*environment.context, tcp::v4(), socket),
        timer_(*environment.context) {
    socket_.non_blocking(true);
  }

  void start() override { read_head(); }

  void abort(const HttpResponse& response) override {
    if (phase_ != Phase::kWriting && phase_ != Phase::kLingering) {
      error_code ignored;
      socket_.write_some(asio::buffer(serialize(response, false, true)), ignored);
    }
    close();
  }

  void close() override {
    if (phase_ == Phase::kClosed) return;
    enter(Phase::kClosed, kNoDeadline);
    error_code ignored;
    socket_.close(ignored);
    closed_.request_stop();
    count_buffered(0);
    on_close_(shared_from_this());
  }

  std::optional<TimePoint> idle_since() const override {
    if (phase_ != Phase::kHead && phase_ != Phase::kLingering) return std::nullopt;
    return entered_;
  }

  bool owes_response() const override {
    return phase_ == Phase::kWaiting || phase_ == Phase::kWriting;
  }

 private:
  enum class Phase { kHead, kBody, kWaiting, kWriting, kLingering, kClosed };
  using Step = void (BeastConnection::*)(error_code);

  /// A handler that keeps the connection alive, and takes `step` unless it has closed. Every
  /// operation gets this one type, so that Beast's templates are compiled once.
  std::function<void(error_code, size_t)> then(Step step) {
    return [self = shared_from_this(), step](error_code error, size_t) {
      if (self->phase_ != Phase::kClosed) (*self.*step)(error);
    };
  }

  TimePoint timeout_from(TimePoint from) const { return after(from, environment_.options.timeout); }

  void enter(Phase phase, TimePoint deadline) {
    if (std::exchange(phase_, phase) != phase) entered_ = steady_now();
    timer_.expires_at(deadline);
    if (deadline == kNoDeadline) return;
    timer_.async_wait([self = shared_from_this()](error_code) {
      if (self->timer_.expiry() <= steady_now()) self->on_timeout();
    });
  }

  void on_timeout() {
    const bool in_request =
        phase_ == Phase::kBody || (phase_ == Phase::kHead && parser_->got_some());
    if (!in_request) return close();
    abort(error_response(408, "the request came too slowly. The limit is --http-timeout"));
  }

  void read_head() {
    enter(Phase::kHead, timeout_from(steady_now()));
    parser_.emplace();
    parser_->header_limit(kMaxHeadBytes);
    parser_->body_limit(std::numeric_limits<uint64_t>::max());  // check_body() has the limit.
    http::async_read_header(socket_, buffer_, *parser_, then(&BeastConnection::on_head));
  }

  void on_head(error_code error) {
    if (error) return on_read_error(error);
    auto routed = environment_.router.route(head_of(parser_->get()));
    if (const auto* response = std::get_if<HttpResponse>(&routed)) return respond(*response);

    request_ = std::get<Request>(std::move(routed));
    if (const auto refusal = check_body()) return respond(*refusal);
    if (parser_->is_done() ||
        !boost::beast::iequals(parser_->get()[http::field::expect], "100-continue")) {
      return on_body({});
    }
    enter(Phase::kBody, timeout_from(steady_now()));
    output_ = "HTTP/1.1 100 Continue\r\n\r\n";
    asio::async_write(socket_, asio::buffer(output_), then(&BeastConnection::on_body));
  }

  void on_body(error_code error) {
    if (error) return on_read_error(error);
    count_buffered(parser_->get().body().size());
    if (const auto refusal = check_body()) return respond(*refusal);
    if (parser_->is_done()) return submit();

    const TimePoint now = steady_now();
    const TimePoint began = phase_ == Phase::kBody ? entered_ : now;
    const Seconds earned(static_cast<double>(buffered_) / kLeastBytesPerSecond);
    enter(Phase::kBody, timeout_from(std::min(now, after(began, earned))));
    buffer_.reserve(kReadBytes);
    http::async_read_some(socket_, buffer_, *parser_, then(&BeastConnection::on_body));
  }

  std::optional<HttpResponse> check_body() const {
    const Router& router = environment_.router;
    const size_t most = router.max_body_bytes();
    if (parser_->content_length().value_or(buffered_) > most) {
      return router.refuse(
          request_,
          {Code::kTooLarge, cat("the image is larger than the limit of ", format_bytes(most),
                                ". Send a smaller one, or raise --max-image-bytes")});
    }
    if (environment_.buffered_bytes > kLeastBufferedBytes &&
        environment_.buffered_bytes / kLargestBodiesBuffered > most) {
      return router.refuse(request_,
                           {Code::kResourceExhausted, "too many uploads are under way. Try again"});
    }
    return std::nullopt;
  }

  void count_buffered(size_t bytes) {
    environment_.buffered_bytes += bytes - std::exchange(buffered_, bytes);
  }

  void on_read_error(error_code error) {
    if (error == http::error::header_limit || error == http::error::buffer_overflow) {
      return respond(error_response(
          431, cat("the request's headers are longer than ", format_bytes(kMaxHeadBytes))));
    }
    const bool is_syntax = error.category() == error_code(http::error::bad_method).category() &&
                           error != http::error::end_of_stream &&
                           error != http::error::partial_message;
    if (!is_syntax) return close();
    respond(error_response(400, cat("this is not valid HTTP/1.1 (", error.message(),
                                    "). gRPC has a port of its own, and there is no TLS")));
  }

  void submit() {
    enter(Phase::kWaiting, kNoDeadline);
    request_.image = std::move(parser_->get().body());
    request_.cancelled = closed_.get_token();
    count_buffered(0);
    environment_.router.detect(std::move(request_), [context = environment_.context,
                                                     weak = weak_from_this()](HttpResponse answer) {
      asio::post(*context, [weak, answer = std::move(answer)] {
        const auto self = weak.lock();
        if (self && self->phase_ == Phase::kWaiting) self->respond(answer);
      });
    });
    watch_for_close();
  }

  void watch_for_close() {
    socket_.async_wait(tcp::socket::wait_read, [self = shared_from_this()](error_code error) {
      if (error || self->phase_ != Phase::kWaiting) return;
      // A byte is the start of the client's next request, and stays where it is until then.
      char byte = 0;
      self->socket_.receive(asio::buffer(&byte, 1), tcp::socket::message_peek, error);
      if (error == asio::error::would_block) return self->watch_for_close();
      if (error) self->close();
    });
  }

  void respond(const HttpResponse& response) {
    enter(Phase::kWriting, timeout_from(steady_now()));
    error_code ignored;
    socket_.cancel(ignored);
    std::string().swap(parser_->get().body());
    count_buffered(0);
    keep_alive_ = parser_->is_done() && parser_->keep_alive() && !environment_.stopping;
    output_ = serialize(response, keep_alive_, parser_->get().method() != http::verb::head);
    asio::async_write(socket_, asio::buffer(output_), then(&BeastConnection::on_written));
  }

  void on_written(error_code error) {
    if (error || environment_.stopping) return close();
    if (keep_alive_) return read_head();
    // Closing with input unread would reset the connection, and a client that is still uploading
    // would never see the response. So its input is thrown away until it closes.
    socket_.shutdown(tcp::socket::shutdown_send, error);
    enter(Phase::kLingering, timeout_from(steady_now()));
    buffer_.clear();
    discard_input(error);
  }

  void discard_input(error_code error) {
    if (error) return close();
    socket_.async_read_some(buffer_.prepare(kReadBytes), then(&BeastConnection::discard_input));
  }

  ConnectionEnvironment& environment_;
  OnClose on_close_;
  tcp::socket socket_;
  asio::steady_timer timer_;
  boost::beast::flat_buffer buffer_{kReadBytes};
  std::stop_source closed_;
  Phase phase_ = Phase::kHead;
  TimePoint entered_ = steady_now();

  // The current request.
  std::optional<http::request_parser<http::string_body>> parser_;
  Request request_;
  size_t buffered_ = 0;
  std::string output_;
  bool keep_alive_ = false;
};

}  // namespace

std::shared_ptr<Connection> Connection::make(ConnectionEnvironment& environment, int socket,
                                             OnClose on_close) {
  return std::make_shared<BeastConnection>(environment, socket, std::move(on_close));
}

}  // namespace boxcar
