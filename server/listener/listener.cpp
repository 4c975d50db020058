#include "server/listener/listener.h"

#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>
#include <tuple>
#include <utility>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ip/v6_only.hpp>
#include <boost/asio/steady_timer.hpp>

#include "engine/base/error.h"

namespace boxcar {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

constexpr std::chrono::milliseconds kAcceptRetry{50};

tcp::endpoint resolve(asio::io_context& context, const Listener::Options& options) {
  error_code error;
  const auto found = tcp::resolver(context).resolve(options.host, std::to_string(options.port),
                                                    tcp::resolver::numeric_service, error);
  require(!error && !found.empty(), "cannot find the address of --host ", quote(options.host),
          ". Give an address of this machine, such as 127.0.0.1, or 0.0.0.0 for all of them");
  // Every client reaches "localhost" over IPv4, and not every one over IPv6.
  const auto v4 = std::find_if(found.begin(), found.end(), [](const auto& entry) {
    return entry.endpoint().address().is_v4();
  });
  return (v4 == found.end() ? found.begin() : v4)->endpoint();
}

std::string cure_for(const error_code& error, const Listener::Options& options) {
  if (error == asio::error::address_in_use) {
    return cat("the port is in use. Stop the program that has it, or choose another with ",
               options.port_flag, " (0 picks a free one)");
  }
  if (error == asio::error::access_denied) {
    return cat("ports below 1024 need privileges. Choose another with ", options.port_flag);
  }
  return cat(error.message(), ". Give --host an address of this machine, such as 127.0.0.1, or ",
             "0.0.0.0 for all of them");
}

void listen_on(const tcp::endpoint& endpoint, tcp::acceptor& acceptor) {
  acceptor.open(endpoint.protocol());
  // A restarted server can then bind while its old connections linger. It shares no live port.
  acceptor.set_option(tcp::acceptor::reuse_address(true));
  if (endpoint.address().is_v6()) acceptor.set_option(asio::ip::v6_only(false));
  acceptor.bind(endpoint);
  acceptor.listen();
}

/// One socket takes both kinds of address, unless the machine has no IPv6.
void listen_on_all(uint16_t port, tcp::acceptor& acceptor) {
  try {
    listen_on({tcp::v6(), port}, acceptor);
  } catch (const boost::system::system_error& failure) {
    if (failure.code() == asio::error::address_in_use) throw;
    acceptor.close();
    listen_on({tcp::v4(), port}, acceptor);
  }
}

}  // namespace

struct Listener::State {
  void accept() {
    acceptor.async_accept([this](error_code error, tcp::socket socket) {
      accepting = !error;
      if (error) {
        retry.expires_after(kAcceptRetry);
        retry.async_wait([this](error_code) {
          // With nobody waiting, a working accept does not complete, so it cannot clear the flag.
          accepting = has_free_descriptor();
          accept();
        });
        return;
      }
      std::ignore = socket.set_option(tcp::no_delay(true), error);
      std::ignore = socket.native_non_blocking(true, error);
      if (!error) on_connection(socket.release());
      accept();
    });
  }

  bool has_free_descriptor() {
    error_code error;
    return !tcp::socket(context).open(protocol, error);
  }

  asio::io_context context{1};
  tcp::acceptor acceptor{context};
  asio::steady_timer retry{context};
  tcp protocol = tcp::v4();
  std::string address;
  std::string local_address;
  int port = 0;
  bool is_loopback = false;
  std::atomic<bool> accepting = true;
  OnConnection on_connection;
  std::thread thread;
};

Listener::Listener(const Options& options) : state_(std::make_unique<State>()) {
  tcp::endpoint endpoint = resolve(state_->context, options);
  tcp::acceptor& acceptor = state_->acceptor;
  try {
    endpoint.address().is_unspecified() ? listen_on_all(endpoint.port(), acceptor)
                                        : listen_on(endpoint, acceptor);
  } catch (const boost::system::system_error& failure) {
    fail(Code::kInvalidArgument, "cannot listen on ", endpoint, ": ",
         cure_for(failure.code(), options));
  }

  endpoint.port(acceptor.local_endpoint().port());
  state_->protocol = acceptor.local_endpoint().protocol();
  state_->address = cat(endpoint);
  state_->port = endpoint.port();
  state_->is_loopback = endpoint.address().is_loopback();
  if (endpoint.address().is_unspecified()) endpoint.address(asio::ip::address_v4::loopback());
  state_->local_address = cat(endpoint);
}

Listener::~Listener() { stop(); }

void Listener::start(OnConnection on_connection) {
  state_->on_connection = std::move(on_connection);
  state_->accept();
  state_->thread = std::thread([this] { state_->context.run(); });
}

void Listener::stop() {
  state_->context.stop();
  if (state_->thread.joinable()) state_->thread.join();
  error_code ignored;
  std::ignore = state_->acceptor.close(ignored);
}

const std::string& Listener::address() const { return state_->address; }
const std::string& Listener::local_address() const { return state_->local_address; }
int Listener::port() const { return state_->port; }
bool Listener::is_loopback() const { return state_->is_loopback; }
bool Listener::accepting() const { return state_->accepting; }

void raise_descriptor_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace boxcar
