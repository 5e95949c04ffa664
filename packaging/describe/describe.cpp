// locus-describe DIR: writes the manual pages and shell completions, as part of the build.
#include "describe.h"

#include <fcntl.h>

#include <algorithm>
#include <cstdio>
#include <map>

#include "base/file.h"
#include "base/text.h"
#include "cli/command.h"

namespace locus::describe {
namespace {

Value value_of(const Argument& argument) {
  const std::string& name = argument.placeholder;
  if (!argument.choices.empty()) return Value::choice;
  if (name == "DIR") return Value::directory;
  if (name.starts_with("PID")) return Value::pid;
  // A positional argument is a file unless it is known to be something else.
  const bool is_file = argument.names.empty() ? name != "ADDRESS" && name != "COMMAND" && name != "URL"
                                              : name == "FILE" || name == "OUT";
  return is_file ? Value::file : Value::text;
}

Argument argument_of(const cli::Option& option) {
  Argument argument{.placeholder = option.names,
                    .help = option.help,
                    .choices = option.choices,
                    .repeats = std::holds_alternative<std::vector<std::string>*>(option.target),
                    .required = option.required};
  if (option.names.starts_with('-')) {
    for (const std::string_view name : split(option.names, ',')) argument.names.emplace_back(name);
    argument.placeholder = option.choices.empty() ? option.value_name : join(option.choices, "|");
  }
  if (auto* const* text = std::get_if<std::string*>(&option.target)) argument.default_value = **text;
  if (!std::holds_alternative<bool*>(option.target) && option.implied_value.empty())
    argument.value = value_of(argument);
  return argument;
}

void add_arguments(Topic& topic, const cli::CommandInfo& info) {
  const std::unique_ptr<cli::Command> command = info.create();
  for (const cli::Option& option : command->options()) {
    const Argument argument = argument_of(option);
    (argument.names.empty() ? topic.positionals : topic.options).push_back(argument);
  }
  if (info.takes_command_line && topic.positionals.size() == 1) topic.positionals[0].value = Value::command;
}

std::map<std::string, Topic> collect_topics() {
  std::vector<cli::CommandInfo> infos = cli::registered_commands();
  std::sort(infos.begin(), infos.end(), [](const auto& a, const auto& b) {
    return std::tie(a.position, a.name) < std::tie(b.position, b.name);
  });
  std::map<std::string, Topic> topics;
  topics["locus"] = {.name = "locus",
                     .summary = "A sampling profiler for Linux",
                     .options = {{.names = {"--version"}, .help = "Print the version"}}};
  for (const cli::CommandInfo& info : infos) {
    const std::string name = "locus " + info.name;
    Topic& topic = topics[name] = {name, info.summary, info.details};
    if (info.create) add_arguments(topic, info);
    topics[name.substr(0, name.rfind(' '))].children.push_back(&topic);
  }
  for (auto& entry : topics)
    entry.second.options.push_back({.names = {"-h", "--help"}, .help = "Print help"});
  return topics;
}

Result<void> write_descriptions(const std::string& directory) {
  const auto write = [&](const std::string& name, const std::string& text) -> Result<void> {
    LOCUS_ASSIGN(const UniqueFd file, open_file(directory + "/" + name, O_WRONLY | O_CREAT | O_TRUNC, 0644));
    return write_all(file.get(), text);
  };
  const std::map<std::string, Topic> topics = collect_topics();
  for (const auto& [name, topic] : topics)
    LOCUS_TRY(write("man1/" + replace_all(name, " ", "-") + ".1", manual_page(topic)));
  const Topic& root = topics.at("locus");
  LOCUS_TRY(write("locus.bash", bash_completion(root)));
  LOCUS_TRY(write("_locus", zsh_completion(root)));
  return write("locus.fish", fish_completion(root));
}

}  // namespace

std::string join(const std::vector<std::string>& words, std::string_view separator) {
  std::string text;
  for (const std::string& word : words) text.append(&word == words.data() ? "" : separator).append(word);
  return text;
}

std::string replace_all(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size()))
    text.replace(at, from.size(), to);
  return text;
}

}  // namespace locus::describe

int main(int argc, char** argv) {
  const locus::Result<void> done =
      argc == 2 ? locus::describe::write_descriptions(argv[1]) : locus::fail("usage: locus-describe DIR");
  if (!done) std::fprintf(stderr, "%s\n", done.error().message.c_str());
  return done ? 0 : 1;
}
