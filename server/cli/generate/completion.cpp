#include "server/cli/generate/generate.h"

// Each offers the commands, then the chosen one's flags. Anything else is completed as a file.

namespace boxcar {
namespace {

std::string in_quotes(std::string_view text) { return cat('"', backslashed(text, "\\\"$"), '"'); }

}  // namespace

std::string bash_completion(const std::vector<Command>& commands) {
  std::string names;
  std::string cases;
  for (const Command& command : commands) {
    names += command.name + ' ';
    cases += cat("      ", command.name, ") words='");
    for (const Flag& flag : named_flags(command)) cases += flag.name + ' ';
    cases += "' ;;\n";
  }
  return cat(R"(_boxcar() {
  local current=${COMP_WORDS[COMP_CWORD]} words=
  if ((COMP_CWORD == 1)); then
    words=')",
             names, R"(--help --version'
  elif [[ $current == -* ]]; then
    case ${COMP_WORDS[1]} in
)",
             cases, R"sh(    esac
  fi
  COMPREPLY=($(compgen -W "$words" -- "$current"))
}
complete -o default -F _boxcar boxcar
)sh");
}

std::string zsh_completion(const std::vector<Command>& commands) {
  std::string names;
  std::string cases;
  for (const Command& command : commands) {
    names += cat("    ", in_quotes(command.name + ':' + command.summary), '\n');
    cases += cat("  ", command.name, ") _arguments \\\n");
    for (const Flag& flag : named_flags(command)) {
      const std::string value =
          flag.value_name.empty() ? "" : cat(':', backslashed(flag.value_name, ":"), ":_files");
      const std::string option =
          cat(flag.repeats ? "*" : "", flag.name, '[', backslashed(flag.help, "[]"), ']', value);
      cases += cat("    ", in_quotes(option), " \\\n");
    }
    cases += "    '*:file:_files' ;;\n";
  }
  return cat("#compdef boxcar\nif ((CURRENT == 2)); then\n  local -a names=(\n", names,
             "  )\n  _describe command names\n  return\nfi\n",
             "shift words\n((CURRENT--))\ncase $words[1] in\n", cases, "esac\n");
}

std::string fish_completion(const std::vector<Command>& commands) {
  std::string script;
  for (const Command& command : commands) {
    script += cat("complete -c boxcar -n __fish_use_subcommand -f -a ", command.name, " -d ",
                  in_quotes(command.summary), '\n');
    for (const Flag& flag : named_flags(command)) {
      script += cat("complete -c boxcar -n '__fish_seen_subcommand_from ", command.name, "' -l ",
                    flag.name.substr(2), flag.value_name.empty() ? "" : " -r", " -d ",
                    in_quotes(flag.help), '\n');
    }
  }
  return script;
}

}  // namespace boxcar
