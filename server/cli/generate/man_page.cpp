#include "server/cli/generate/generate.h"

namespace boxcar {
namespace {

constexpr const char* kStart = R"(.nh
.ad l
.SH NAME
boxcar \- serve object detectors straight from their weights
.SH SYNOPSIS
.B boxcar
.I COMMAND
.RI [ FLAGS "] [" ARGUMENTS ]
.SH DESCRIPTION
Boxcar loads a detector's checkpoint or ONNX graph as it is, and answers images with boxes, scores
and labels, over gRPC and HTTP or on the command line.
Results go to standard output, and logs to standard error.
.SH COMMANDS
)";

constexpr const char* kEnd = R"(.SH EXIT STATUS
0 for success, 1 for a failure and 2 for a wrong command line.
.SH FILES
.TP
.I /etc/default/boxcar
The variables for the systemd unit, boxcar.service.
.TP
.I /usr/share/doc/boxcar
The manual.
.TP
.I /usr/share/boxcar/proto
The gRPC services, to generate a client from.
)";

/// A line that roff takes for text, whatever it starts with.
std::string line_of(std::string_view text) { return cat("\\&", backslashed(text, "\\-"), '\n'); }

std::string section_of(const Command& command) {
  std::string page = cat(".SS boxcar ", command.name, '\n', line_of(command.summary + '.'));
  for (const FlagGroup& group : command.groups) {
    for (const Flag& flag : group.flags) {
      page += cat(".TP\n\\fB", backslashed(flag.name, "-"), "\\fR");
      if (!flag.is_positional()) page += cat(" \\fI", flag.value_name, "\\fR");
      page += cat('\n', line_of(flag.description()));
    }
  }
  page += ".PP\n.nf\n";
  for (const std::string_view line : split_all(command.details, '\n')) page += line_of(line);
  return page + ".fi\n";
}

}  // namespace

std::string man_page(const std::vector<Command>& commands) {
  std::string page = cat(R"(.TH BOXCAR 1 "" "boxcar )", version(), "\"\n", kStart);
  for (const Command& command : commands) page += section_of(command);
  return page + kEnd;
}

}  // namespace boxcar
