#pragma once

#include <functional>
#include <memory>
#include <string>

namespace boxcar {

/// A TCP port, and a thread that accepts its connections. Both protocols listen through this,
/// because gRPC's own listener shares a port in use, does not say why it could not bind, and stops
/// for good once descriptors run out. Only the const methods are thread-safe.
class Listener {
 public:
  struct Options {
    std::string host = "127.0.0.1";
    int port = 0;           ///< 0 picks a free one.
    std::string port_flag;  ///< The flag that changes the port, for error messages.
  };

  /// Binds at once. Connections wait in the backlog until start().
  explicit Listener(const Options& options);
  ~Listener();

  /// Takes ownership of a connected socket, which is non-blocking and has TCP_NODELAY set.
  using OnConnection = std::function<void(int socket)>;

  void start(OnConnection on_connection);
  /// Closes the port. `on_connection` is not called after this returns.
  void stop();

  /// HOST:PORT, as bound.
  const std::string& address() const;
  /// HOST:PORT for a client on this machine: a wildcard host is replaced by loopback.
  const std::string& local_address() const;
  int port() const;
  bool is_loopback() const;
  /// False for as long as accepting fails, as it does without free descriptors.
  bool accepting() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Raises this process's limit on open descriptors as far as it may go.
void raise_descriptor_limit();

}  // namespace boxcar
