// Parses the command line from the commands' own descriptions, and runs the one that was named.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>
#include <map>
#include <span>

#include "base/disk_cache.h"
#include "base/draft.h"
#include "cli/command.h"
#include "elf/memory_map.h"
#include "process/launched_command.h"

namespace locus::cli {
namespace {

constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;

constexpr const char* kOverview = R"(Examples:
  locus record -- ./program ARGS    profile a command
  locus report                      show where its time went
  locus record -p 1234 -d 10        profile a running process for ten seconds

'locus COMMAND --help' describes a command.)";

// CLI11 reads "[a,b]" as a list and "[]" as none, and finds its own words after "--". So such
// arguments go through it behind a mark.
constexpr char kVerbatimMark = '\x01';

std::vector<std::string> marked_arguments(int argc, char** argv) {
  std::vector<std::string> arguments;
  bool after_dashes = false;
  for (const std::string word : std::span(argv, static_cast<size_t>(argc)).subspan(1)) {
    const bool verbatim = after_dashes || word.empty() || word[0] == '[' || word[0] == kVerbatimMark;
    arguments.push_back(verbatim ? kVerbatimMark + word : word);
    after_dashes |= word == "--";
  }
  std::reverse(arguments.begin(), arguments.end());  // as CLI11 takes them
  return arguments;
}

std::string unmarked(const std::string& word) {
  return word.starts_with(kVerbatimMark) ? word.substr(1) : word;
}

void add_option(CLI::App& app, const Option& option) {
  if (auto* const* flag = std::get_if<bool*>(&option.target)) {
    app.add_flag(option.names, **flag, option.help);
    return;
  }
  if (!option.implied_value.empty()) {
    app.add_flag(fmt::format("{}{{{}}}", option.names, option.implied_value),
                 *std::get<std::string*>(option.target), option.help);
    return;
  }
  CLI::Option* added = nullptr;
  if (auto* const* value = std::get_if<std::string*>(&option.target)) {
    added = app.add_option(option.names, **value, option.help)->default_str(**value);
  } else {
    auto* values = std::get<std::vector<std::string>*>(option.target);
    added = app.add_option(option.names)->description(option.help);
    added->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
    added->each([values](const std::string& each) { values->push_back(each); });
    if (added->get_positional() || option.value_name.ends_with("..."))
      added->expected(1, CLI::detail::expected_max_vector_size)->allow_extra_args();
  }
  added->transform(unmarked)->type_name(option.value_name)->required(option.required);
  if (!option.choices.empty()) added->check(CLI::IsMember(option.choices));
}

struct Runnable {
  CLI::App* app;
  std::string name;
  std::unique_ptr<Command> command;
};

std::vector<Runnable> add_commands(CLI::App& root, std::span<const std::string> words) {
  std::vector<CommandInfo>& infos = registered_commands();
  std::sort(infos.begin(), infos.end(), [](const auto& a, const auto& b) { return a.position < b.position; });
  std::map<std::string, CLI::App*> groups;
  std::vector<Runnable> commands;
  for (const CommandInfo& info : infos) {
    const size_t space = info.name.find(' ');
    CLI::App* parent = space == std::string::npos ? &root : groups.at(info.name.substr(0, space));
    CLI::App* app = parent->add_subcommand(info.name.substr(space + 1), info.summary);
    app->footer(info.details)->positionals_at_end(info.takes_command_line);
    // An entry that creates nothing is a group, such as "jvm".
    if (!info.create) {
      groups[info.name] = app->require_subcommand(1);
      continue;
    }
    commands.push_back({app, info.name, info.create()});
    // Those of all commands would take longer to add than a small report to make.
    if (std::ranges::count(words, app->get_name()) == 0) continue;
    for (const Option& option : commands.back().command->options()) add_option(*app, option);
  }
  return commands;
}

int wrong_usage(const std::string& message, const std::string& command) {
  print_message(fmt::format("{}\nsee 'locus {}--help'", message, command.empty() ? "" : command + " "));
  return kWrongUsage;
}

// What follows an unknown flag is out of place only because of it, so the first is named alone.
std::optional<std::string> unknown_flag(const CLI::App& root) {
  for (const std::string& word : root.remaining(true)) {
    if (word.size() > 1 && word.starts_with('-') && word != "--") return CLI::ExtrasError({word}).what();
  }
  return std::nullopt;
}

int run(int argc, char** argv) {
  CLI::App root("locus: a sampling profiler for Linux", "locus");
  root.set_version_flag("--version", "locus " LOCUS_VERSION);
  root.require_subcommand(0, 1)->footer(kOverview);
  std::vector<std::string> words = marked_arguments(argc, argv);
  const std::vector<Runnable> commands = add_commands(root, words);
  const auto chosen = [&] {
    return std::find_if(commands.begin(), commands.end(),
                        [](const Runnable& each) { return each.app->parsed(); });
  };
  try {
    root.parse(std::move(words));
  } catch (const CLI::Success& request) {
    return root.exit(request);
  } catch (const CLI::ParseError& error) {
    std::string message = unknown_flag(root).value_or(error.what());
    std::erase(message, kVerbatimMark);
    return wrong_usage(message, chosen() == commands.end() ? "" : chosen()->name);
  }
  if (chosen() == commands.end()) {
    std::fputs(root.help().c_str(), stderr);
    return kWrongUsage;
  }
  const Result<int> status = chosen()->command->run();
  if (status) return *status;
  if (is_usage_error(status.error())) return wrong_usage(status.error().message, chosen()->name);
  print_message(status.error().message);
  return kFailure;
}

}  // namespace
}  // namespace locus::cli

int main(int argc, char** argv) {
  locus::elf::install_truncation_guard();
  locus::install_draft_guard();
  locus::DiskCache::open_for_user();
  try {
    return locus::cli::run(argc, argv);
  } catch (const std::bad_alloc&) {
    std::fputs("locus: out of memory\n", stderr);
  } catch (const std::exception& error) {
    // std::thread has no other way to say so.
    const auto* refusal = dynamic_cast<const std::system_error*>(&error);
    if (refusal != nullptr && refusal->code() == std::errc::resource_unavailable_try_again) {
      locus::cli::print_message(locus::process::out_of_tasks("a thread").value().message);
      return locus::cli::kFailure;
    }
    std::fprintf(stderr, "locus: internal error: %s\n", error.what());
  }
  return locus::cli::kFailure;
}
