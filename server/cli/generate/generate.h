#pragma once

#include <string>
#include <vector>

#include "server/cli/command_line.h"

// Made from the commands themselves, so that none of these can fall behind --help.

namespace boxcar {

/// boxcar(1), in roff.
std::string man_page(const std::vector<Command>& commands);

std::string bash_completion(const std::vector<Command>& commands);
std::string zsh_completion(const std::vector<Command>& commands);
std::string fish_completion(const std::vector<Command>& commands);

/// `text` with a backslash before each of the characters in `special`.
std::string backslashed(std::string_view text, std::string_view special);

}  // namespace boxcar
