#include "capture/perf/sample_chains.h"

#include "base/clock.h"

namespace locus::capture {
namespace {

// Waking a reader costs every sample some microseconds, so they rest while no followed process runs.
constexpr uint64_t kIdleTimeBeforeRest = 10 * kSecond;

}  // namespace

SampleChains::SampleChains(const Sampling& sampling, const Target& target, KernelWalker* walker,
                           RingSet& rings, EventSet& events, Coverage& coverage, const arch::Arch* kernel,
                           Warn warn)
    : sampling_(sampling),
      is_family_(target.is_family()),
      walker_(walker),
      coverage_(coverage),
      warn_(std::move(warn)) {
  if (walker == nullptr && kernel != nullptr) held_.emplace(followed_, rings, events, *kernel);
}

void SampleChains::follow(int32_t pid, const events::ChainWalker& walker) {
  followed_.follow(pid, walker);
  if (walker_ != nullptr) return walker_->follow(pid, walker);
  // The event for waits has those records already.
  if (const auto watched = sampling_.off_cpu ? Result<void>() : coverage_.watch_switches(pid); !watched)
    warn_(fmt::format("the script frames of PID {} cannot be checked: {}", pid, watched.error().message));
  last_needed_ = now_ns();
  wake_readers(true);
}

void SampleChains::forget(int32_t pid) {
  followed_.forget(pid);
  if (walker_ != nullptr) walker_->forget(pid);
}

void SampleChains::wake_readers(bool are_needed) {
  // Where our own threads are sampled, each reader's sleep would wake it again.
  if (const auto woken = held_ ? held_->set_awake(are_needed, is_family_) : Result<void>(); !woken)
    warn_("no script frames are read: " + woken.error().message);
}

void SampleChains::begin_drain() {
  if (!held_ || last_needed_ == 0) return;
  held_->collect();
  // A process that has started another interpreter may well start the next.
  wake_readers((sampling_.is_sparse() && !followed_.empty()) ||
               now_ns() < last_needed_ + kIdleTimeBeforeRest);
}

bool SampleChains::take_sent(Bytes sent, const RingSet::Record& record) {
  Sent& latest = sent_[record.cpu_index];
  if (!walker_->read_chain(sent, latest.chain)) return false;
  latest.tid = record.tid;
  return true;
}

std::optional<events::ChainView> SampleChains::chain_of(const events::Sample& sample, size_t cpu_index) {
  if (followed_.empty()) return std::nullopt;
  if (held_) {
    if (!followed_.find(sample.pid)) return std::nullopt;
    last_needed_ = sample.time;
    return held_->take(sample, cpu_index);
  }
  Sent& latest = sent_[cpu_index];
  const uint64_t sp = !sample.user_sps.empty() ? sample.user_sps[0]
                      : sample.arch != nullptr ? sample.registers->values[sample.arch->sp]
                                               : 0;
  // The sample that it was sent for may have been lost.
  if (std::exchange(latest.tid, 0) != sample.tid || latest.chain.sp != sp) return std::nullopt;
  return events::ChainView{latest.chain.head, latest.chain.frames};
}

}  // namespace locus::capture
