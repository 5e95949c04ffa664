// A probe that is defined in tracefs for as long as locus runs.
//
// The kernel also has probes that go with their perf event. But a task's children cannot inherit those: the
// kernel reads their name again, from the memory of whoever forks, and the fork fails. So a small process
// waits for locus to end, however it does, and then removes the definition.
#pragma once

#include <memory>
#include <vector>

#include "base/file.h"

namespace locus::host {

class ProbeDefinition {
 public:
  static constexpr std::string_view kOfUserCode = "uprobe_events";
  static constexpr std::string_view kOfKernel = "kprobe_events";

  // One tracepoint for all `places`. Call it before any thread is started.
  static Result<std::shared_ptr<const ProbeDefinition>> create(std::string_view list,
                                                               const std::vector<std::string>& places);
  ProbeDefinition() = default;
  ProbeDefinition(const ProbeDefinition&) = delete;
  ProbeDefinition& operator=(const ProbeDefinition&) = delete;
  // Its events must be closed by now.
  ~ProbeDefinition();

  uint64_t id() const { return id_; }

 private:
  uint64_t id_ = 0;
  UniqueFd lifeline_;
  pid_t remover_ = 0;
};

}  // namespace locus::host
