#include "record/pipeline/open_parts.h"

#include <malloc.h>

#include "base/clock.h"
#include "record/files/file_series.h"

namespace locus::record {
namespace {

// Past this many, a hostile or broken process could fill the terminal and the profile with them.
constexpr size_t kMostNotes = 200;
// A debug file that is slow to come must not make parts pile up.
constexpr uint64_t kLongestWaitForNames = 60 * kSecond;
constexpr size_t kMostOpenParts = 32;

// Unsampled time is an estimate, which can fall a little.
profile::Counters counted_since(const profile::Counters& before, const profile::Counters& now) {
  const auto since = [&](uint64_t profile::Counters::*counter) {
    return now.*counter - std::min(now.*counter, before.*counter);
  };
  using profile::Counters;
  return {since(&Counters::lost),
          since(&Counters::lost_records),
          since(&Counters::throttles),
          since(&Counters::outside),
          since(&Counters::unsampled_ns),
          since(&Counters::duration_ns),
          since(&Counters::unwound_in_kernel),
          since(&Counters::exited_tasks),
          since(&Counters::closed_programs),
          since(&Counters::unread_scripts),
          since(&Counters::lost_frees)};
}

}  // namespace

profile::Writer* OpenParts::open_next(uint64_t time, const profile::Counters& so_far) {
  if (failure_) return nullptr;
  // First, so that no kill can leave a gap before the next part.
  parts_.back().writer->set_counters(counted_since(before_, so_far));
  keep_failure(parts_.back().writer->flush());
  if (failure_) return nullptr;
  const Result<profile::Writer*> writer = series_->begin_next(time);
  if (!writer) failure_ = writer.error();
  return writer.value_or(nullptr);
}

void OpenParts::switch_to(profile::Writer& writer, const profile::Counters& so_far,
                          std::unique_ptr<Embedder> embedder) {
  uint32_t number = 0;
  if (!parts_.empty()) {
    Part& ending = parts_.back();
    ending.ended_at = now_ns();
    number = ending.number + 1;
  }
  const uint64_t unsampled_ns = std::max(before_.unsampled_ns, so_far.unsampled_ns);
  before_ = so_far;
  before_.unsampled_ns = unsampled_ns;
  notes_.clear();
  if (warned_.size() >= kMostNotes) warned_.clear();
  parts_.push_back({&writer, std::move(embedder), number});
}

void OpenParts::note(const std::string& message) {
  if (notes_.size() >= kMostNotes || !notes_.insert(message).second) return;
  if (!parts_.empty()) parts_.back().writer->add_note(message);
  if (warn_ && warned_.insert(message).second) warn_(message);
  if (notes_.size() == kMostNotes - 1) note("there are more warnings, which are not shown");
}

uint32_t OpenParts::store_names() {
  NamingThread::Results results = naming_.take_results();
  for (NamingThread::Answer& answer : results.answers) {
    if (answer.names.frames.empty() || answer.part < parts_.front().number) continue;
    profile::Writer& writer = *parts_[answer.part - parts_.front().number].writer;
    if (answer.is_dispatch) writer.mark_as_dispatch(answer.location);
    writer.set_names(answer.location, answer.image, std::move(answer.names));
  }
  for (const std::string& warning : results.warnings) note(warning);
  return results.first_waiting_part;
}

void OpenParts::finish_earlier() {
  if (parts_.size() == 1) return;
  const uint32_t first_waiting = store_names();
  while (parts_.size() > 1) {
    Part& oldest = parts_.front();
    if (oldest.number >= first_waiting) {
      if (parts_.size() <= kMostOpenParts && now_ns() < oldest.ended_at + kLongestWaitForNames) return;
      naming_.abandon(oldest.number);
      oldest.writer->add_note(
          "some code has no names, since reading symbols took too long\n"
          "Name it with 'locus report --sysroot /'");
    }
    finish_oldest();
    // What a part held lies all over the heap, where free() alone does not return it.
    malloc_trim(0);
  }
}

void OpenParts::finish_oldest() {
  if (parts_.front().embedder) parts_.front().embedder->store(true);
  keep_failure(parts_.front().writer->finish());
  parts_.pop_front();
  if (series_ != nullptr) series_->close_oldest();
}

Result<void> OpenParts::flush(const profile::Counters& so_far) {
  store_names();
  parts_.back().writer->set_counters(counted_since(before_, so_far));
  for (Part& part : parts_) {
    if (part.embedder) part.embedder->store(false);
    keep_failure(part.writer->flush());
  }
  return outcome();
}

Result<void> OpenParts::finish(const profile::Counters& so_far) {
  store_names();
  parts_.back().writer->set_counters(counted_since(before_, so_far));
  while (!parts_.empty()) finish_oldest();
  return outcome();
}

void OpenParts::keep_failure(const Result<void>& result) {
  if (!result && !failure_) failure_ = result.error();
}

Result<void> OpenParts::outcome() const { return failure_ ? Failure(*failure_) : Result<void>(); }

}  // namespace locus::record
