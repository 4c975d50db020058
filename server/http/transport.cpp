#include "server/http/transport.h"

#include <netinet/tcp.h>

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <boost/asio/write.hpp>

#include "engine/base/text.h"

namespace boxcar {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

constexpr char kTlsHandshakeRecord = 0x16;
constexpr int kMostUnsentBytes = 16 << 10;

class SocketTransport final : public Transport {
 public:
  SocketTransport(asio::io_context& context, int socket,
                  std::shared_ptr<const TlsIdentity> identity)
      // The protocol only matters for opening a socket, so this does for IPv6 too.
      : socket_(context, tcp::v4(), socket), identity_(std::move(identity)) {}

  void start(Handler handler) override {
    if (!identity_) return handler({}, 0);
    socket_.async_receive(asio::buffer(&first_byte_, 1), tcp::socket::message_peek,
                          [this, handler = std::move(handler)](error_code error, size_t) {
                            error ? handler(error, 0) : shake_hands(handler);
                          });
  }

  void read_some(asio::mutable_buffer buffer, Handler handler) override {
    if (tls_) return tls_->async_read_some(buffer, std::move(handler));
    socket_.async_read_some(buffer, std::move(handler));
  }

  void write(asio::const_buffer buffer, Handler handler) override {
    if (tls_) return asio::async_write(*tls_, buffer, std::move(handler));
    asio::async_write(socket_, buffer, std::move(handler));
  }

  void keep_output_fresh(Seconds timeout) override {
    const int milliseconds = static_cast<int>(std::clamp(timeout.count() * 1000, 1.0, 2e9));
    const int socket = socket_.native_handle();
    setsockopt(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &kMostUnsentBytes, sizeof(int));
    setsockopt(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, &milliseconds, sizeof(int));
  }

  // Every response marks its own end, so TLS's own goodbye would tell a client nothing.
  void end_output() override {
    error_code ignored;
    std::ignore = socket_.shutdown(tcp::socket::shutdown_send, ignored);
  }

  void close() override {
    error_code ignored;
    std::ignore = socket_.close(ignored);
  }

  std::string peer() const override {
    error_code error;
    tcp::endpoint endpoint = socket_.remote_endpoint(error);
    // A port that takes both kinds of address shows an IPv4 client as ::ffff:A.B.C.D.
    if (const auto address = endpoint.address();
        address.is_v6() && address.to_v6().is_v4_mapped()) {
      endpoint.address(make_address_v4(boost::asio::ip::v4_mapped, address.to_v6()));
    }
    return error ? "" : cat(endpoint);
  }

 private:
  void shake_hands(const Handler& handler) {
    if (first_byte_ != kTlsHandshakeRecord) {
      return handler(make_error_code(boost::system::errc::wrong_protocol_type), 0);
    }
    SSL_CTX_up_ref(identity_->context.get());
    asio::ssl::context context(identity_->context.get());
    tls_.emplace(socket_, context);
    tls_->async_handshake(asio::ssl::stream_base::server,
                          [handler](error_code error) { handler(error, 0); });
  }

  tcp::socket socket_;
  std::shared_ptr<const TlsIdentity> identity_;
  char first_byte_ = 0;
  std::optional<asio::ssl::stream<tcp::socket&>> tls_;
};

}  // namespace

std::unique_ptr<Transport> Transport::make(asio::io_context& context, int socket,
                                           std::shared_ptr<const TlsIdentity> identity) {
  return std::make_unique<SocketTransport>(context, socket, std::move(identity));
}

}  // namespace boxcar
