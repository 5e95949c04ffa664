#include "cli/command.h"

#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

namespace locus::cli {

std::vector<CommandInfo>& registered_commands() {
  static std::vector<CommandInfo> commands;
  return commands;
}

Registration::Registration(CommandInfo info) { registered_commands().push_back(std::move(info)); }

std::vector<std::pair<std::string, std::string>> given_arguments(const std::vector<Option>& options) {
  std::vector<std::pair<std::string, std::string>> given;
  for (const Option& option : options) {
    const std::string name = option.names.substr(std::min(option.names.find("--"), option.names.size()));
    if (auto* const* flag = std::get_if<bool*>(&option.target); flag != nullptr && **flag)
      given.emplace_back(name, "");
    if (auto* const* value = std::get_if<std::string*>(&option.target);
        value != nullptr && !(*value)->empty())
      given.emplace_back(name, **value);
    if (auto* const* values = std::get_if<std::vector<std::string>*>(&option.target)) {
      for (const std::string& each : **values) given.emplace_back(name, each);
    }
  }
  return given;
}

Failure usage_error(std::string message) { return Failure(Error{std::move(message), kWrongUsage}); }

bool is_usage_error(const Error& error) { return error.code == kWrongUsage; }

void print_message(const std::string& message) {
  std::string text;
  for (const std::string_view line : split(message, '\n')) {
    text += (text.empty() ? "locus: " : "  ") + printable(line) + "\n";
  }
  std::ignore = write_all(STDERR_FILENO, text);
}

void print_warning(const std::string& message) { print_message("warning: " + message); }

}  // namespace locus::cli
