#include "server/cli/stop_signals.h"

#include <csignal>
#include <utility>

#include <boost/asio/io_context.hpp>
#include <boost/asio/signal_set.hpp>

namespace boxcar {

struct StopSignals::State {
  boost::asio::io_context context;
  boost::asio::signal_set signals{context, SIGTERM, SIGINT};
};

StopSignals::StopSignals() : state_(std::make_unique<State>()) {}

StopSignals::~StopSignals() = default;

void StopSignals::wait() {
  state_->signals.async_wait([](boost::system::error_code, int) {});
  state_->context.run();
  state_->signals.remove(SIGINT);
}

void StopSignals::interrupt() { state_->context.stop(); }

}  // namespace boxcar
