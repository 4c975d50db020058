#pragma once

#include <functional>
#include <memory>
#include <string>

#include <boost/asio/buffer.hpp>
#include <boost/asio/io_context.hpp>

#include "engine/batching/clock.h"
#include "server/security/certificates.h"

namespace boxcar {

/// A socket, with TLS or without. One read and one write may be under way at a time, and its owner
/// keeps it until their handlers have run. For one thread only.
class Transport {
 public:
  using Handler = std::function<void(boost::system::error_code, size_t bytes)>;

  /// Takes ownership of `socket`. `identity` is null for no TLS.
  static std::unique_ptr<Transport> make(boost::asio::io_context& context, int socket,
                                         std::shared_ptr<const TlsIdentity> identity);
  virtual ~Transport() = default;

  /// Shakes hands. A client that does not speak TLS where it should gets wrong_protocol_type, and
  /// can then be told so in the clear.
  virtual void start(Handler handler) = 0;
  virtual void read_some(boost::asio::mutable_buffer buffer, Handler handler) = 0;
  /// What fits the socket's buffer is sent before this returns.
  virtual void write(boost::asio::const_buffer buffer, Handler handler) = 0;
  /// For output that goes stale: the kernel queues little that the client has no room for, and
  /// gives up on a client that takes nothing for `timeout`.
  virtual void keep_output_fresh(Seconds timeout) = 0;
  virtual void end_output() = 0;
  virtual void close() = 0;

  virtual std::string peer() const = 0;
};

}  // namespace boxcar
