#include "query/commands.h"

#include <absl/container/flat_hash_set.h>

#include "base/text.h"

namespace locus::query {
namespace {

// GCC's, as in /tmp/ccAb12Cd.s. They differ in every run, and say nothing.
bool is_temporary_file(std::string_view argument) {
  const std::string_view name = base_name(argument);
  return name.size() < argument.size() && name.starts_with("cc") && name.find('.') == 8;
}

}  // namespace

std::string command_line(const profile::Process& process) {
  std::string text;
  for (const std::string& word : process.command) text.append(text.empty() ? "" : " ").append(word);
  return text;
}

std::string Commands::shorten(const profile::Process& process) const {
  if (process.command.empty()) return process.name;
  if (programs_.empty()) {
    // A forked child has its parent's command line until it calls exec.
    absl::flat_hash_set<std::string> counted;
    for (const profile::Process& each : profile_.processes) {
      if (each.command.empty() || !counted.insert(command_line(each)).second) continue;
      Program& program = programs_[each.command[0]];
      ++program.runs;
      for (const std::string_view word :
           absl::flat_hash_set<std::string_view>(each.command.begin() + 1, each.command.end()))
        ++program.runs_with[word];
    }
  }
  Program& program = programs_[process.command[0]];
  // A title that a program has set for itself is one word, with spaces.
  const bool is_title = process.command[0].find(' ') != std::string::npos;
  std::string text(is_title ? process.command[0] : base_name(process.command[0]));
  absl::flat_hash_set<std::string_view> shown;
  for (const std::string& word : std::span(process.command).subspan(1)) {
    const bool tells_apart = program.runs_with[word] * 2 <= program.runs && !is_temporary_file(word);
    if (program.runs <= 1 || (tells_apart && shown.insert(word).second)) {
      text += " " + word;
    } else if (!text.ends_with("…")) {
      text += " …";
    }
  }
  return text;
}

}  // namespace locus::query
