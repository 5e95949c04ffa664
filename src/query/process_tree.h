// Each process under its parent.
#pragma once

#include "profile/model.h"

namespace locus::query {

// A PID from its fork to its exit.
struct ProcessNode {
  profile::ProcessId process = 0;  // the last program that it ran
  uint32_t depth = 0;
  uint64_t start_ns = 0;
  uint64_t wall_ns = 0;
  uint64_t cpu_ns = 0;
  uint64_t total_cpu_ns = 0;  // with its descendants'
};

// Depth first, and siblings in order of their start. It has the processes with samples, and their ancestors.
std::vector<ProcessNode> find_process_tree(const profile::Profile& profile);

}  // namespace locus::query
