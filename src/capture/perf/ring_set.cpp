#include "capture/perf/ring_set.h"

#include <unistd.h>

#include <algorithm>

#include "base/clock.h"
#include "base/text.h"
#include "capture/perf/event_attributes.h"
#include "host/permissions.h"

namespace locus::capture {
namespace {

uint64_t ring_budget(size_t cpus) {
  // Rings cannot be swapped out, so even with no limit they take a small share of the machine.
  const uint64_t memory =
      static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<uint64_t>(getpagesize());
  const uint64_t modest =
      std::min(memory / 32, std::max<uint64_t>(uint64_t{256} << 20U, cpus * (uint64_t{5} << 20U)));
  const auto permissions = host::Permissions::current();
  if (!permissions.rings_are_limited()) return modest;
  return std::min(modest, permissions.ring_bytes_per_cpu * cpus + std::min(modest, permissions.locked_bytes));
}

uint64_t expected_samples_per_second(const Sampling& sampling) {
  constexpr uint64_t kGuess = 10'000;  // what a period comes to is known only for a clock
  uint64_t total = (sampling.off_cpu ? kGuess : 0) + (sampling.alloc_mean != 0 ? kGuess / 4 : 0);
  for (const host::EventSpec& event : sampling.events) {
    total += event.period != 0      ? kGuess
             : sampling.period == 0 ? sampling.frequency
             : event.is_clock()     ? kSecond / sampling.period
                                    : kGuess;
  }
  return total;
}

}  // namespace

// All our events have IDENTIFIER, TID, TIME and CPU, which lie at fixed places.
RingSet::Record RingSet::describe(Bytes bytes, size_t cpu_index) {
  constexpr size_t kTrailerOfSideBand = 32;
  RingSet::Record record{bytes, cpu_index};
  ByteReader reader(bytes);
  const bool is_sample = reader.read<perf_event_header>().type == PERF_RECORD_SAMPLE;
  if (is_sample) {
    record.event_id = reader.u64();
    reader.skip(sizeof(uint64_t));  // the IP
  } else {
    reader.seek(bytes.size() - kTrailerOfSideBand);
  }
  record.pid = reader.read<int32_t>();
  record.tid = reader.read<int32_t>();
  record.time = reader.u64();
  reader.skip(sizeof(uint64_t));  // the CPU
  if (!is_sample) record.event_id = reader.u64();
  return record;
}

Result<RingSet> RingSet::create(const std::vector<int>& cpus, const Sampling& sampling, uint32_t usual_copy) {
  const uint64_t rate = expected_samples_per_second(sampling) * std::min(usual_copy, sampling.stack_size) /
                        std::max(sampling.stack_size, 1U);
  RingNeeds needs{cpus.size(), static_cast<size_t>(getpagesize()), rate,
                  sampling.call_graph == CallGraph::dwarf ? sampling.stack_size : 0,
                  ring_budget(cpus.size())};
  // The user's other recorders may hold part of the allowance, and only trying tells.
  for (; const auto plan = plan_rings(needs); needs.budget = needs.budget / 4 * 3) {
    RingSet set;
    set.plan_ = *plan;
    set.is_sparse_ = sampling.is_sparse();
    Result<void> mapped;
    for (auto cpu = cpus.begin(); mapped && cpu != cpus.end(); ++cpu) mapped = set.add_cpu(*cpu);
    if (mapped) return set;
    if (mapped.error().code != EPERM && mapped.error().code != ENOMEM) return Failure(mapped.error());
  }
  return fail(
      "there is not enough lockable memory for the rings of {} CPUs\n"
      "End your other recorders, raise 'ulimit -l', or: sudo sysctl kernel.perf_event_mlock_kb=4096",
      cpus.size());
}

Result<void> RingSet::add_cpu(int cpu) {
  // Samples wake us in batches. A mapping wakes us at once, to open its file while its process lives.
  // With sparse samples it is the other way round, and files are opened at a process's first sample.
  const auto sample_watermark = static_cast<uint32_t>(is_sparse_ ? 1 : plan_.sample_bytes / 4);
  const auto side_band_watermark = static_cast<uint32_t>(is_sparse_ ? plan_.side_band_bytes / 4 : 1);
  const auto map = [cpu](size_t size, uint32_t watermark) -> Result<Ring> {
    // The owner is an event on ourselves, so the ring outlives any task that writes to it.
    LOCUS_ASSIGN(UniqueFd owner, open_event(ring_owner_attributes(watermark), {.tid = 0}, cpu));
    return Ring::map(std::move(owner), size);
  };
  LOCUS_ASSIGN(Ring samples, map(plan_.sample_bytes, sample_watermark));
  LOCUS_ASSIGN(Ring side_band, map(plan_.side_band_bytes, side_band_watermark));
  for (Ring* ring : {&samples, &side_band}) {
    polled_.push_back({ring->fd(), POLLIN});
    rings_.push_back(std::move(*ring));
  }
  return {};
}

bool RingSet::wait(int wake_fd, uint64_t timeout_ns, bool for_samples) {
  for (size_t index = 0; index < rings_.size(); index += 2)
    polled_[1 + index].fd = for_samples ? rings_[index].fd() : -1;
  polled_.front().fd = wake_fd;
  const timespec timeout{static_cast<time_t>(timeout_ns / kSecond), static_cast<long>(timeout_ns % kSecond)};
  return ppoll(polled_.data(), polled_.size(), &timeout, nullptr) > 0 && polled_.front().revents != 0;
}

bool RingSet::may_hide_lost_samples() const {
  for (size_t index = 0; index < rings_.size(); index += 2) {
    if (rings_[index].may_hide_a_loss()) return true;
  }
  return false;
}

// The kernel commits a record before its task goes on. So if A could have caused B, and B is stamped
// before `now`, A is in a ring by `now`: reading the clock first and the rings second needs no margin.
void RingSet::drain(const std::function<bool(const Record&)>& deliver,
                    const std::function<void()>& on_overflow) {
  constexpr size_t kLongMapRecord = 1024;
  const uint64_t now = now_ns();
  const auto later = [](const auto& a, const auto& b) { return a.first.time > b.first.time; };
  const auto take_front = [&](Ring& ring) {
    const Bytes bytes = ring.front();
    if (bytes.empty()) return;
    const Record record = describe(bytes, static_cast<size_t>(&ring - rings_.data()) / 2);
    // Waiting for a time far ahead would stall the ring.
    if (record.time > now && record.time < now + kSecond / 10) return;
    fronts_.emplace_back(record, &ring);
    std::push_heap(fronts_.begin(), fronts_.end(), later);
  };
  for (Ring& ring : rings_) {
    ring.refresh();
    take_front(ring);
  }
  while (!fronts_.empty()) {
    std::pop_heap(fronts_.begin(), fronts_.end(), later);
    const auto [record, ring] = fronts_.back();
    fronts_.pop_back();
    if (!deliver(record)) return fronts_.clear();
    ring->pop();
    const size_t waiting = fronts_.size();
    take_front(*ring);
    const bool is_side_band = ring->fd() == side_band_ring(record.cpu_index);
    if (is_side_band && fronts_.size() == waiting && ring->was_too_full_for(kLongMapRecord)) on_overflow();
  }
}

}  // namespace locus::capture
