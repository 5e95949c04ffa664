// How a command describes itself. Only main.cpp sees the argument parser, which is slow to compile.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "base/result.h"

namespace locus::cli {

struct Option {
  // "-o,--output", or a bare name such as "FILE" for a positional argument.
  std::string names;
  // A flag, one value, or a value that may be repeated. What a string holds at first is its default.
  std::variant<bool*, std::string*, std::vector<std::string>*> target;
  std::string value_name;  // "FILE"; with "FILE...", a list takes all the words that follow
  std::string help;
  std::vector<std::string> choices = {};
  bool required = false;
  // If set, the value is optional and comes only after "=", and this is what the bare option means.
  std::string implied_value = {};
};

class Command {
 public:
  virtual ~Command() = default;
  virtual std::vector<Option> options() = 0;
  // Returns the exit status. An error is printed, and gives 1, or 2 if it came from usage_error().
  virtual Result<int> run() = 0;
};

struct CommandInfo {
  std::string name;  // "report", or "jvm list" for a command in a group
  int position = 0;  // in the list that --help shows
  std::string summary;
  std::string details;  // the end of its --help: examples first
  std::function<std::unique_ptr<Command>()> create;
  // All from the first positional argument on is positional, as for a command to launch.
  bool takes_command_line = false;
};

// Each command's file defines one of these.
struct Registration {
  explicit Registration(CommandInfo info);
};
std::vector<CommandInfo>& registered_commands();

// What the options hold: each long name, or "" for a positional argument, with its value, or "" for a flag.
std::vector<std::pair<std::string, std::string>> given_arguments(const std::vector<Option>& options);

Failure usage_error(std::string message);
bool is_usage_error(const Error& error);

// Turns a failure to parse an option's value into wrong usage.
template <typename T>
Result<T> option_value(std::string_view option, Result<T> parsed) {
  if (!parsed) return usage_error(fmt::format("{}: {}", option, parsed.error().message));
  return parsed;
}

// To stderr, after "locus: ", made safe for a terminal. A message may have several lines.
void print_message(const std::string& message);
void print_warning(const std::string& message);

inline constexpr const char* kDefaultProfile = "profile.locus";

}  // namespace locus::cli
