#include "server/http/connection.h"

#include <algorithm>
#include <limits>
#include <stop_token>
#include <utility>

#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>

#include "engine/base/ascii.h"
#include "server/base/parsing.h"
#include "server/http/event_sender.h"
#include "server/http/transport.h"
#include "server/http/upload_limits.h"

namespace boxcar {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using boost::system::error_code;

constexpr size_t kMaxHeadBytes = size_t{16} << 10U;
constexpr size_t kReadBytes = size_t{64} << 10U;
/// Without a floor, a byte now and then would hold a connection for ever.
constexpr double kLeastBytesPerSecond = 16 << 10U;
constexpr double kLeastOutputBytesPerSecond = 1 << 20U;
constexpr int kNoContent = 204;
constexpr std::string_view kContinue = "HTTP/1.1 100 Continue\r\n\r\n";

HttpHead head_of(const http::request<http::string_body>& message) {
  HttpHead head{std::string(message.method_string()), std::string(message.target())};
  for (const auto& field : message) {
    head.headers.emplace(lower_case(std::string(field.name_string())), std::string(field.value()));
  }
  return head;
}

class BeastConnection final : public Connection,
                              public std::enable_shared_from_this<BeastConnection> {
 public:
  BeastConnection(ConnectionEnvironment& environment, int socket, OnClose on_close)
      : environment_(environment),
        on_close_(std::move(on_close)),
        transport_(Transport::make(*environment.context, socket, environment.router.tls())),
        peer_(transport_->peer()),
        timer_(*environment.context) {}

  void start() override {
    enter(Phase::kHandshake, timeout_from(steady_now()));
    transport_->start(then(&BeastConnection::on_handshake));
  }

  void abort(const HttpResponse& response) override {
    // A client of TLS could not read it before the handshake.
    const bool can_read = phase_ != Phase::kHandshake || !environment_.router.tls();
    if (events_) {
      events_->send_end(response);
    } else if (can_read && !writing_ && phase_ != Phase::kLingering && phase_ != Phase::kClosed) {
      keep_alive_ = false;
      write(serialize(response), &BeastConnection::on_written);
    }
    close();
  }

  void close() override {
    if (phase_ == Phase::kClosed) return;
    enter(Phase::kClosed, kNoDeadline);
    transport_->close();
    if (events_) events_->stop();
    closed_.request_stop();
    limits_.reset();
    share_.reset();
    on_close_(shared_from_this());
  }

  std::optional<TimePoint> idle_since() const override {
    // An upload that has shown no key gives way, as a silent connection does.
    const bool uploads = phase_ == Phase::kBody && !pending_.shows_key;
    if (uploads || phase_ == Phase::kEvents || owes_response()) return std::nullopt;
    return entered_;
  }

  bool owes_response() const override {
    return phase_ == Phase::kWaiting || phase_ == Phase::kWriting;
  }

 private:
  enum class Phase { kHandshake, kHead, kBody, kWaiting, kWriting, kEvents, kLingering, kClosed };
  using Step = void (BeastConnection::*)(error_code, size_t);

  /// A handler that keeps the connection alive, and takes `step` unless it has closed.
  Transport::Handler then(Step step) {
    return [self = shared_from_this(), step](error_code error, size_t bytes) {
      if (self->phase_ != Phase::kClosed) (*self.*step)(error, bytes);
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

  void on_handshake(error_code error, size_t) {
    if (!error) return next_request();
    if (error != boost::system::errc::wrong_protocol_type) return close();
    respond(error_response(400, "this port speaks TLS. Use https://"));
  }

  void next_request() {
    enter(Phase::kHead, timeout_from(steady_now()));
    call_.reset();
    style_ = {};
    parser_.emplace();
    parser_->header_limit(kMaxHeadBytes);
    parser_->body_limit(std::numeric_limits<uint64_t>::max());  // check_body() has the limit.
    parse();
  }

  /// A read cannot be taken back under TLS, so one may last from one request into the next.
  void read() {
    if (std::exchange(reading_, true)) return;
    const size_t bytes =
        phase_ == Phase::kHead || phase_ == Phase::kWaiting ? kMaxHeadBytes : kReadBytes;
    transport_->read_some(buffer_.prepare(bytes), then(&BeastConnection::on_read));
  }

  void on_read(error_code error, size_t bytes) {
    reading_ = false;
    if (error) {
      keep_alive_ = false;
      input_ended_ = true;
      if (phase_ != Phase::kWriting) close();
      return;
    }
    if (phase_ == Phase::kLingering || phase_ == Phase::kEvents) return read();
    // In other phases, this is the start of the client's next request, and waits until then.
    buffer_.commit(bytes);
    if (phase_ == Phase::kHead || phase_ == Phase::kBody) parse();
  }

  void parse() {
    // The buffer must stay as it is under a read, whose bytes bring us back here.
    if (reading_) return;
    error_code error;
    while (buffer_.size() > 0 && !parser_->is_done() && !error) {
      buffer_.consume(parser_->put(buffer_.data(), error));
      if (phase_ == Phase::kHead && parser_->is_header_done()) return on_head();
    }
    if (error == http::error::header_limit || buffer_.size() > kMaxHeadBytes + kReadBytes) {
      return respond(error_response(
          431, cat("the request's headers are longer than ", format_bytes(kMaxHeadBytes))));
    }
    if (error && error != http::error::need_more) {
      return respond(error_response(
          400, cat("this is not valid HTTP/1.1 (", error.message(), "). gRPC has a port of its own",
                   environment_.router.tls() ? "" : ", and TLS is off")));
    }
    phase_ == Phase::kBody ? on_body() : read();
  }

  void on_head() {
    const HttpHead head = head_of(parser_->get());
    call_ = std::make_shared<CallRecord>("http", peer_, head.header("x-request-id"),
                                         head.header("traceparent"));
    style_ = environment_.router.style_for(head);
    Routed routed = environment_.router.route(head, call_);
    if (const auto* response = std::get_if<HttpResponse>(&routed)) return respond(*response);
    if (const auto* streamed = std::get_if<Streamed>(&routed)) return send_events(*streamed);

    pending_ = std::get<Pending>(std::move(routed));
    if (const auto refusal = check_body()) return respond(*refusal);
    enter(Phase::kBody, timeout_from(steady_now()));
    if (parser_->is_done() || lower_case(head.header("expect")) != "100-continue") return parse();
    write(std::string(kContinue), &BeastConnection::on_continued);
  }

  void on_continued(error_code error, size_t) {
    writing_ = false;
    error ? close() : parse();
  }

  void on_body() {
    const size_t size = parser_->get().body().size();
    if (const auto refusal = check_body()) return respond(*refusal);
    if (parser_->is_done()) return submit();

    const Seconds earned(static_cast<double>(size) / kLeastBytesPerSecond);
    enter(Phase::kBody, timeout_from(std::min(steady_now(), after(entered_, earned))));
    read();
  }

  std::optional<HttpResponse> check_body() {
    const std::string& body = parser_->get().body();
    const size_t whole = parser_->content_length().value_or(body.size());
    const auto error = error_of([&] { limits_.check(pending_, body, whole); });
    return error ? std::optional(pending_.refuse(*error)) : std::nullopt;
  }

  void submit() {
    enter(Phase::kWaiting, kNoDeadline);
    const auto done = [context = environment_.context,
                       weak = weak_from_this()](HttpResponse answer) {
      asio::post(*context, [weak, answer = std::move(answer)] {
        const auto self = weak.lock();
        if (self && self->phase_ == Phase::kWaiting) self->respond(answer);
      });
    };
    std::exchange(pending_, {})
        .run({std::move(parser_->get().body()), limits_.take_share()},
             {.call = call_, .cancelled = closed_.get_token()}, done);
    // Only a read tells that the client has gone.
    if (buffer_.size() == 0) read();
  }

  void send_events(const Streamed& route) {
    const auto events = std::make_shared<EventSender>(environment_, transport_);
    if (const auto error = error_of([&] { events->open(route); }))
      return respond(error_response(*error));
    keep_alive_ = false;
    http::response_header<> head = header_of({.content_type = "text/event-stream"});
    head.set(http::field::cache_control, "no-store");
    head.set("X-Accel-Buffering", "no");  // Asks nginx to pass each event on at once.
    const bool chunked = parser_->get().version() >= 11;
    if (chunked) head.set(http::field::transfer_encoding, "chunked");
    if (parser_->get().method() == http::verb::head) {
      events->stop();
      enter(Phase::kWriting, timeout_from(steady_now()));
      return write(cat(head), &BeastConnection::on_written);
    }
    enter(Phase::kEvents, kNoDeadline);
    events_ = events;
    events_->start(cat(head), chunked, [weak = weak_from_this()] {
      if (const auto self = weak.lock()) self->close();
    });
    read();  // Only a read tells that the client has gone.
  }

  http::response_header<> header_of(const HttpResponse& response) {
    if (!call_) call_ = std::make_shared<CallRecord>("http", peer_, "", "");
    http::response_header<> head;
    head.result(response.status);
    if (response.status != kNoContent) head.set(http::field::content_type, response.content_type);
    head.set(http::field::connection, keep_alive_ ? "keep-alive" : "close");
    head.set("X-Content-Type-Options", "nosniff");
    head.set("X-Request-Id", call_->request_id);
    for (const auto& [name, value] : style_.headers) head.set(name, value);
    for (const auto& [name, value] : response.headers) head.set(name, value);
    return head;
  }

  std::string serialize(const HttpResponse& response) {
    http::response_header<> head = header_of(response);
    std::string reshaped;
    if (style_.error_body != nullptr && !response.error.empty())
      reshaped = style_.error_body(response.status, response.error) + '\n';
    const std::string_view body = reshaped.empty() ? response.body : reshaped;
    if (response.status != kNoContent)
      head.set(http::field::content_length, std::to_string(body.size()));
    const bool with_body = !parser_ || parser_->get().method() != http::verb::head;
    return cat(head).append(with_body ? body : "");
  }

  void respond(const HttpResponse& response) {
    const Seconds earned(static_cast<double>(response.body.size()) / kLeastOutputBytesPerSecond);
    enter(Phase::kWriting, timeout_from(after(steady_now(), earned)));
    pending_ = {};
    limits_.reset();
    if (parser_) std::string().swap(parser_->get().body());
    // On its next connection, the client of a server that is not ready may reach one that is.
    keep_alive_ = parser_ && parser_->is_done() && parser_->keep_alive() &&
                  environment_.router.ready() && !environment_.stopping;
    share_ = std::make_shared<BufferShare>(environment_.buffered_bytes);
    share_->resize(response.body.size());
    write(serialize(response), &BeastConnection::on_written);
  }

  void write(std::string bytes, Step step) {
    writing_ = true;
    output_ = std::move(bytes);
    transport_->write(asio::buffer(output_), then(step));
  }

  void on_written(error_code error, size_t) {
    writing_ = false;
    std::string().swap(output_);
    share_.reset();
    if (error || input_ended_ || environment_.stopping) return close();
    if (keep_alive_) return next_request();
    // Closing with input unread would reset the connection, and a client that is still uploading
    // would never see the response. So its input is thrown away until it closes.
    transport_->end_output();
    enter(Phase::kLingering, timeout_from(steady_now()));
    read();
  }

  ConnectionEnvironment& environment_;
  OnClose on_close_;
  std::shared_ptr<Transport> transport_;
  const std::string peer_;
  asio::steady_timer timer_;
  boost::beast::flat_buffer buffer_;
  std::stop_source closed_;
  Phase phase_ = Phase::kHandshake;
  TimePoint entered_ = steady_now();
  bool reading_ = false;
  bool writing_ = false;
  bool input_ended_ = false;

  // The current request.
  std::optional<http::request_parser<http::string_body>> parser_;
  std::shared_ptr<CallRecord> call_;
  ResponseStyle style_;
  Pending pending_;
  UploadLimits limits_{environment_};
  std::shared_ptr<BufferShare> share_;  ///< For the response.
  std::shared_ptr<EventSender> events_;
  std::string output_;
  bool keep_alive_ = false;
};

}  // namespace

std::shared_ptr<Connection> Connection::make(ConnectionEnvironment& environment, int socket,
                                             OnClose on_close) {
  return std::make_shared<BeastConnection>(environment, socket, std::move(on_close));
}

}  // namespace boxcar
