#include "server/http/event_sender.h"

#include <algorithm>
#include <ios>
#include <sstream>
#include <utility>

#include <boost/asio/post.hpp>

namespace boxcar {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;

constexpr Seconds kTick{0.25};
/// Proxies commonly close a response that has been silent for 30 or 60 seconds.
constexpr Seconds kLongestSilence{15};

}  // namespace

EventSender::EventSender(ConnectionEnvironment& environment, std::shared_ptr<Transport> transport)
    : environment_(environment), transport_(std::move(transport)), timer_(*environment.context) {}

void EventSender::open(const Streamed& route) {
  // They never become idle, so without this they could lock out a health check.
  if (2 * environment_.event_streams >= environment_.options.max_connections) {
    fail(Code::kResourceExhausted, environment_.event_streams,
         " streams of events are open, which is half of --max-http-connections. Close one, or "
         "raise that");
  }
  check_key_ = route.check_key;
  source_ = route.open([this, context = environment_.context, weak = weak_from_this()] {
    if (woken_.exchange(true)) return;
    asio::post(*context, [weak] {
      const auto self = weak.lock();
      if (!self) return;
      self->woken_ = false;
      self->advance();
    });
  });
  ++environment_.event_streams;
}

void EventSender::start(std::string head, bool chunked, std::function<void()> on_end) {
  chunked_ = chunked;
  on_end_ = std::move(on_end);
  transport_->keep_output_fresh(environment_.options.timeout);
  // Some clients show nothing of a response until its body begins.
  write(std::move(head) + framed(": open\n\n"));
  tick();
}

void EventSender::advance() {
  if (!source_ || writing_ || ending_) return;
  std::string data;
  const auto error = error_of([&] {
    check_key_();
    data = source_->take();
  });
  if (error) return send_end(error_response(*error));
  if (!data.empty()) return write(framed("data: " + data + "\n\n"));
  const Seconds silence = std::min(kLongestSilence, environment_.options.timeout / 2);
  if (steady_now() >= after(last_write_, silence)) write(framed(": keep-alive\n\n"));
}

void EventSender::tick() {
  if (!source_) return;
  if (writing_ && steady_now() > after(last_write_, environment_.options.timeout)) return end();
  advance();
  timer_.expires_at(after(steady_now(), kTick));
  timer_.async_wait([weak = weak_from_this()](error_code) {
    if (const auto self = weak.lock()) self->tick();
  });
}

void EventSender::send_end(const HttpResponse& error) {
  if (!source_ || writing_ || std::exchange(ending_, true)) return;
  // The body ends its own line. An empty chunk ends the response.
  write(framed("event: end\ndata: " + error.body + '\n') + framed(""));
}

void EventSender::end() {
  if (const auto on_end = std::exchange(on_end_, nullptr)) on_end();
}

void EventSender::stop() {
  if (source_) --environment_.event_streams;
  source_.reset();
  on_end_ = nullptr;
}

std::string EventSender::framed(std::string text) const {
  if (!chunked_) return text;
  std::ostringstream size;
  size << std::hex << text.size() << "\r\n";
  return size.str().append(text).append("\r\n");
}

void EventSender::write(std::string bytes) {
  writing_ = true;
  last_write_ = steady_now();
  output_ = std::move(bytes);
  transport_->write(asio::buffer(output_), [self = shared_from_this()](error_code error, size_t) {
    self->writing_ = false;
    std::string().swap(self->output_);
    error || self->ending_ ? self->end() : self->advance();
  });
}

}  // namespace boxcar
