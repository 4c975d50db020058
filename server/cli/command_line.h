#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/base/error.h"
#include "server/cli/flags.h"

namespace boxcar {

/// Flags that --help lists under one heading.
struct FlagGroup {
  std::string title;
  std::vector<Flag> flags;
};

/// One of `boxcar`'s subcommands. Its flags write to options that `run` holds a shared_ptr to.
struct Command {
  std::string name;
  std::string summary;  ///< One line.
  std::string details;  ///< Ends the command's --help: notes and examples.
  std::vector<FlagGroup> groups;
  /// Whether a flag that is not given is read from its variable: --grpc-port from
  /// BOXCAR_GRPC_PORT, and MODEL from BOXCAR_MODEL. Where a flag repeats, each line of the variable
  /// is one value. An empty variable is ignored unless it is for a FILE, and so is the tcp://...
  /// that Kubernetes injects for a Service whose name happens to match.
  bool reads_environment = false;
  /// Returns the exit status, or throws.
  std::function<int()> run;
};

/// What may follow the command's name and starts with "--", --help first.
std::vector<Flag> named_flags(const Command& command);

/// For a command to throw when its flags do not go together.
class UsageError : public Error {
 public:
  explicit UsageError(const std::string& message) : Error(Code::kInvalidArgument, message) {}
};

inline constexpr int kExitFailure = 1;  ///< The work, or some of it, failed.
inline constexpr int kExitUsage = 2;    ///< The command line is wrong.

/// Parses the arguments, runs the command that they name, and turns any error into a message on
/// standard error and an exit status.
int run_command_line(const std::vector<Command>& commands, int argc, const char* const* argv);

/// Such as "0.1.0".
const char* version();

}  // namespace boxcar
