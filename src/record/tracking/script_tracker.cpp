#include "record/tracking/script_tracker.h"

namespace locus::record {

ScriptTracker::ScriptTracker(std::shared_ptr<const runtime::Interpreter> interpreter,
                             runtime::ScriptProcess process, capture::ChainSink& chains)
    : interpreter_(std::move(interpreter)), process_(std::move(process)), chains_(chains) {
  if (!process_.family) process_.family = std::make_shared<std::any>();
  if (const auto walker = interpreter_->walker(process_.bias)) {
    chains_.follow(process_.pid, *walker);
    is_followed_ = true;
  }
}

ScriptTracker::~ScriptTracker() {
  if (is_followed_) chains_.forget(process_.pid);
}

std::unique_ptr<ScriptTracker> ScriptTracker::for_child(int32_t pid) const {
  return std::make_unique<ScriptTracker>(
      interpreter_, runtime::ScriptProcess{pid, process_.bias, process_.warn, process_.family}, chains_);
}

runtime::ScriptReader& ScriptTracker::reader() {
  if (!reader_) reader_ = interpreter_->make_reader(process_);
  return *reader_;
}

}  // namespace locus::record
