#pragma once

#include <memory>

namespace boxcar {

/// Catches SIGTERM and SIGINT for as long as it lives.
class StopSignals {
 public:
  StopSignals();
  ~StopSignals();

  /// Returns once there has been a signal or an interrupt(). From then on SIGINT is no longer
  /// caught, so that a second Ctrl-C ends the process at once. Call it once.
  void wait();

  /// Thread-safe.
  void interrupt();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace boxcar
