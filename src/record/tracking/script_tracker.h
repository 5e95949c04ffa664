// The interpreter that one process runs: it has the engine follow the process, and makes its reader when
// needed.
#pragma once

#include "capture/chain_sink.h"
#include "runtime/interpreter.h"

namespace locus::record {

class ScriptTracker {
 public:
  ScriptTracker(std::shared_ptr<const runtime::Interpreter> interpreter, runtime::ScriptProcess process,
                capture::ChainSink& chains);
  ScriptTracker(const ScriptTracker&) = delete;
  ScriptTracker& operator=(const ScriptTracker&) = delete;
  ~ScriptTracker();

  std::unique_ptr<ScriptTracker> for_child(int32_t pid) const;
  const runtime::Interpreter& interpreter() const { return *interpreter_; }
  // True if its frames are on the thread's stack, so that their addresses alone are not enough.
  bool reads_stack() const { return !is_followed_; }
  runtime::ScriptReader& reader();

 private:
  std::shared_ptr<const runtime::Interpreter> interpreter_;
  runtime::ScriptProcess process_;
  capture::ChainSink& chains_;
  bool is_followed_ = false;
  std::unique_ptr<runtime::ScriptReader> reader_;
};

}  // namespace locus::record
