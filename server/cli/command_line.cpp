#include "server/cli/command_line.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <iostream>
#include <iterator>
#include <new>
#include <sstream>

#include "engine/base/error.h"
#include "server/base/log.h"
#include "server/base/progress.h"
#include "server/video/video_reader.h"

namespace boxcar {
namespace {

constexpr const char* kDescription = "Boxcar serves object detectors straight from their weights.";
constexpr const char* kHelpHelp = "Print this help";
constexpr const char* kFooter = R"(Examples:
  boxcar serve hf:facebook/detr-resnet-50
  boxcar detect --model checkpoint.pth photo.jpg --draw pictures

Run 'boxcar COMMAND --help' for a command's flags.)";

std::string variable_of(const Flag& flag) {
  std::string variable = "BOXCAR_";
  for (const unsigned char letter : flag.name.substr(flag.is_positional() ? 0 : 2)) {
    variable += letter == '-' ? '_' : static_cast<char>(std::toupper(letter));
  }
  return variable;
}

void declare(CLI::App& parser, const std::string& title, const Flag& flag) {
  const std::string help = flag.description();
  CLI::Option* option = nullptr;
  if (flag.is_positional()) {
    option = parser.add_option(flag.name, CLI::callback_t(), help)->option_text(" ");
    if (flag.repeats) option->expected(1, -1)->allow_extra_args();
  } else if (flag.value_name.empty()) {
    option = parser.add_flag(flag.name, help);
  } else {
    option = parser.add_option(flag.name, CLI::callback_t(), help)->option_text(flag.value_name);
    // A later value of a flag that does not repeat replaces the earlier one.
    option->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  }
  option->group(title)->required(flag.required);
}

/// An unset shell variable gives an empty name, which must not pass for "no keys" or "no TLS".
void check_names_a_file(const Flag& flag, const std::string& value, const char* cure) {
  require(flag.value_name != "FILE" || !value.empty(), "it is empty; name a file, or ", cure);
}

void read_variable(const Flag& flag) {
  const std::string variable = variable_of(flag);
  const char* found = std::getenv(variable.c_str());
  if (found == nullptr) return;
  const std::string value = found;
  with_context(variable, [&] {
    check_names_a_file(flag, value, "unset the variable");
    if (value.empty() || value.starts_with("tcp://")) return;
    if (!flag.repeats) return flag.set(value);
    std::istringstream lines(value);
    for (std::string line; std::getline(lines, line);) {
      if (!line.empty()) flag.set(line);
    }
  });
}

/// Fails on an argument that nothing took, and offers the nearest of `names`.
void refuse_leftovers(const CLI::App& parser, const std::vector<std::string>& names,
                      bool names_are_flags) {
  for (const std::string& argument : parser.remaining()) {
    if (argument == "--") continue;
    require(argument.starts_with('-') == names_are_flags, "unexpected argument ",
            quote(without_secrets(argument)));
    const std::string name = without_secrets(argument.substr(0, argument.find('=')));
    fail(Code::kInvalidArgument, "unknown ", names_are_flags ? "flag " : "command ", quote(name),
         "; did you mean '", nearest(name, names), "'?");
  }
}

void set_flags(const Command& command, const CLI::App& parser) {
  std::vector<std::string> names;
  std::ranges::transform(named_flags(command), std::back_inserter(names), &Flag::name);
  refuse_leftovers(parser, names, true);

  for (const FlagGroup& group : command.groups) {
    for (const Flag& flag : group.flags) {
      const std::vector<std::string>& values = parser.get_option(flag.name)->results();
      if (values.empty() && command.reads_environment) read_variable(flag);
      for (const std::string& value : values) {
        with_context(flag.name, [&] {
          check_names_a_file(flag, value, "leave the flag out");
          flag.set(value);
        });
      }
    }
  }
}

int run(const Command& command) {
  try {
    return command.run();
  } catch (const UsageError&) {
    throw;
  } catch (const std::bad_alloc&) {
    log_error("out of memory");
  } catch (const std::exception& error) {
    log_error(error.what());
  }
  flush_log();
  return kExitFailure;
}

}  // namespace

std::vector<Flag> named_flags(const Command& command) {
  std::vector<Flag> flags = {{.name = "--help", .help = kHelpHelp}};
  for (const FlagGroup& group : command.groups) {
    for (const Flag& flag : group.flags) {
      if (!flag.is_positional()) flags.push_back(flag);
    }
  }
  return flags;
}

const char* version() { return BOXCAR_VERSION; }

int run_command_line(const std::vector<Command>& commands, int argc, const char* const* argv) {
  // On a terminal a line takes the place of any progress bar, which is drawn again below it.
  start_logging(stderr_is_terminal() ? kEraseLine : "");
  CLI::App app(kDescription, "boxcar");
  app.get_formatter()->column_width(28);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  app.get_formatter()->label("Positionals", "Arguments");
  app.set_help_flag("-h,--help", kHelpHelp);
  app.set_version_flag("--version", cat("boxcar ", version()), "Print the version");
  app.allow_extras()->require_subcommand(0, 1)->footer(kFooter);
  std::vector<std::string> names;
  for (const Command& command : commands) {
    names.push_back(command.name);
    CLI::App* parser = app.add_subcommand(command.name, command.summary);
    parser->group("Commands")->footer(command.details);
    for (const FlagGroup& group : command.groups) {
      for (const Flag& flag : group.flags) declare(*parser, group.title, flag);
    }
  }

  std::string mistake;
  try {
    app.parse(argc, argv);
    refuse_leftovers(app, names, false);
    for (const Command& command : commands) {
      if (!app.got_subcommand(command.name)) continue;
      set_flags(command, *app.get_subcommand(command.name));
      return run(command);
    }
    std::cerr << app.help();
    return kExitUsage;
  } catch (const CLI::Success& request) {  // --help and --version.
    return app.exit(request);
  } catch (const std::runtime_error& error) {
    mistake = error.what();
  }
  const auto chosen = app.get_subcommands();
  std::cerr << "boxcar: " << mistake << "\nRun 'boxcar "
            << (chosen.empty() ? "" : chosen.front()->get_name() + " ") << "--help' for usage.\n";
  return kExitUsage;
}

}  // namespace boxcar
