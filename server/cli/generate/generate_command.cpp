#include <memory>

#include "server/cli/commands.h"
#include "server/cli/generate/generate.h"
#include "server/files/files.h"

namespace boxcar {
namespace {

std::string generate(const std::string& what, const std::vector<Command>& commands) {
  if (what == "man") return man_page(commands);
  if (what == "bash") return bash_completion(commands);
  if (what == "zsh") return zsh_completion(commands);
  if (what == "fish") return fish_completion(commands);
  throw UsageError("expected man, bash, zsh or fish, got " + quote(what));
}

}  // namespace

std::string backslashed(std::string_view text, std::string_view special) {
  std::string result;
  for (const char letter : text) {
    if (special.find(letter) != std::string_view::npos) result += '\\';
    result += letter;
  }
  return result;
}

Command generate_command(const std::vector<Command>& commands) {
  const auto what = std::make_shared<std::string>();
  return {
      .name = "generate",
      .summary = "Print the man page, or a shell's completion",
      .details = "Examples:\n  boxcar generate man | man -l -\n  source <(boxcar generate bash)",
      .groups = {{"Arguments",
                  {required(text_flag("WHAT", "WHAT", *what, "man, bash, zsh or fish"))}}},
      .run = [what, &commands] {
        print(generate(*what, commands));
        return 0;
      }};
}

}  // namespace boxcar
