// Command lines, whole and short.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "profile/model.h"

namespace locus::query {

// Empty if it is unknown.
std::string command_line(const profile::Process& process);

// Holds a reference to the profile.
class Commands {
 public:
  explicit Commands(const profile::Profile& profile) : profile_(profile) {}

  // The program, with the arguments that most of its other runs lack: "cc1 … parser.c …".
  std::string shorten(const profile::Process& process) const;

 private:
  struct Program {
    size_t runs = 0;
    absl::flat_hash_map<std::string_view, size_t> runs_with;  // by argument
  };

  const profile::Profile& profile_;
  mutable absl::flat_hash_map<std::string_view, Program> programs_;  // filled on first use
};

}  // namespace locus::query
