#include "record/pipeline/heap_tracker.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "process/proc_fs.h"
#include "profile/format.h"
#include "record/tracking/allocators.h"

namespace locus::record {
namespace {

constexpr uint64_t kMeasuringInterval = 20 * kMillisecond;
// Of the time that measuring many processes takes.
constexpr uint64_t kRestPerMeasuring = 100;

uint64_t resident_size_of(int32_t pid) {
  const std::string text = read_file(fmt::format("/proc/{}/statm", pid)).value_or("");
  const std::vector<std::string_view> pages = split(text, ' ');
  return pages.size() > 1 ? parse_number(pages[1]).value_or(0) * static_cast<uint64_t>(getpagesize()) : 0;
}

}  // namespace

std::vector<profile::Event> heap_events(const HeapOptions& options) {
  std::vector<profile::Event> events;
  for (const std::string_view name :
       {profile::kAllocEvent, profile::kFreeEvent, profile::kHeldEvent, profile::kRssEvent})
    events.push_back({.name = std::string(name),
                      .period = name == profile::kRssEvent ? 0 : options.mean,
                      .unit = profile::Unit::bytes});
  return events;
}

std::optional<events::Sample> HeapTracker::admit(const events::Sample& sample) {
  type_.clear();
  TrackedProcess* process = processes_.find(sample.pid);
  // The library's records are the program's word, and must not lead us to a stranger's thread.
  if (process == nullptr || (!sample.is_watched_call && !process->threads.contains(sample.tid) &&
                             !process::has_thread(sample.pid, sample.tid)))
    return std::nullopt;
  const bool counts_objects = process->generated && process->generated->counts_allocations();
  // A JVM's objects lie in mappings, which must not count again.
  if (!sample.is_watched_call) return counts_objects ? std::nullopt : std::optional(sample);
  auto object = counts_objects ? process->generated->read_allocation(sample) : std::nullopt;
  if (!object) return std::nullopt;
  events::Sample weighed = sample;
  weighed.period = object->weight;
  weighed.allocation = {.size = object->size};
  type_ = std::move(object->type);
  if (object->weight >= options_.mean) return weighed;
  int64_t& bytes_left = heaps_[sample.pid].bytes_until_sample;
  bytes_left -= static_cast<int64_t>(object->weight);
  if (bytes_left > 0) return std::nullopt;
  bytes_left += static_cast<int64_t>(options_.mean);
  weighed.period = options_.mean;
  return weighed;
}

profile::DetailsId HeapTracker::describe(const Block& block) {
  std::vector<profile::NamedAttribute> attributes = {{std::string(profile::kSizeKey), block.size}};
  if (block.number != 0) attributes.push_back({std::string(profile::kBlockKey), block.number});
  if (!type_.empty()) attributes.push_back({std::string(profile::kTypeKey), std::exchange(type_, {})});
  return rows_.writer().add_details(attributes);
}

profile::Sample HeapTracker::on_allocation(const events::Sample& sample, profile::Sample placed,
                                           TrackedProcess& process, std::vector<KeptFrame> frames) {
  const events::Allocation allocation = sample.allocation.value_or(events::Allocation());
  if (process.script) warn_(explain_pools(process.script->interpreter().language()));
  if (allocation.address == 0 && !sample.is_watched_call)
    warn_(
        "too many sampled blocks are live to follow all, so live and peak are too low\nGive --alloc a larger "
        "mean");
  placed.event = event(kAlloc);
  Block block{allocation.address != 0 ? next_number_++ : 0,
              allocation.size,
              allocation.size,
              placed,
              sample.tid,
              std::move(frames)};
  placed.details = describe(block);
  if (allocation.address == 0) return placed;
  Heap& heap = heaps_[sample.pid];
  // If its place seems taken, a free was missed.
  if (allocation.is_mapping) {
    unmap(heap, allocation.address, allocation.size, sample.time);
    heap.mappings[allocation.address] = std::move(block);
  } else {
    on_release({sample, allocation.address});
    heap.blocks[allocation.address] = std::move(block);
  }
  return placed;
}

void HeapTracker::store_free(const Block& block, uint64_t bytes, uint64_t time) {
  const std::array<profile::NamedAttribute, 1> number = {{{std::string(profile::kBlockKey), block.number}}};
  rows_.writer().add_sample({.time_ns = std::max({rows_.relative(time), part_begin_, block.sample.time_ns}),
                             .period = bytes,
                             .thread = block.sample.thread,
                             .event = event(kFree),
                             .details = rows_.writer().add_details(number)});
}

void HeapTracker::on_release(const events::Release& release) {
  const auto heap = heaps_.find(release.pid);
  if (heap == heaps_.end()) return;
  if (release.length != 0) return unmap(heap->second, release.address, release.length, release.time);
  if (const auto block = heap->second.blocks.extract(release.address))
    store_free(block.mapped(), block.mapped().sample.period, release.time);
}

void HeapTracker::unmap(Heap& heap, uint64_t start, uint64_t length, uint64_t time) {
  const auto page = static_cast<uint64_t>(getpagesize());
  const uint64_t end = (start + length + page - 1) / page * page;
  auto next = heap.mappings.upper_bound(start);
  if (next != heap.mappings.begin() && std::prev(next)->first + std::prev(next)->second.length > start)
    --next;
  std::vector<std::pair<uint64_t, Block>> rests;
  for (; next != heap.mappings.end() && next->first < end; next = heap.mappings.erase(next)) {
    const auto& [first, block] = *next;
    uint64_t freed = block.sample.period;
    for (const auto& [from, to] : {std::pair(first, start), std::pair(end, first + block.length)}) {
      if (from >= to) continue;
      Block& rest = rests.emplace_back(from, block).second;
      rest.length = to - from;
      rest.sample.period = std::min(
          freed, static_cast<uint64_t>(static_cast<double>(block.sample.period) *
                                       static_cast<double>(rest.length) / static_cast<double>(block.length)));
      freed -= rest.sample.period;
    }
    store_free(block, freed, time);
  }
  heap.mappings.insert(rests.begin(), rests.end());
}

void HeapTracker::store_point(Event which, TrackedProcess& process, uint64_t time_ns, uint64_t bytes) {
  const int32_t pid = process.description.pid;
  const int32_t tid =
      process.threads.contains(pid) || process.threads.empty() ? pid : process.threads.begin()->first;
  rows_.writer().add_sample({.time_ns = std::max(time_ns, part_begin_),
                             .period = bytes,
                             .thread = rows_.thread(process, tid, processes_.thread_of(process, tid)),
                             .event = event(which)});
}

// A free of no bytes tells a reader that this process's heap is seen, so that an empty one means no leak.
void HeapTracker::on_watched(const events::Origin& origin) {
  TrackedProcess* process = processes_.find(origin.pid);
  if (process == nullptr) return;
  Heap& heap = heaps_[origin.pid];
  heap.unwatched_program.reset();
  const std::optional<std::string> hidden = explain_hidden_allocator(*process);
  if (hidden) warn_(*hidden);
  heap.is_seen_whole = !hidden;
  if (heap.is_seen_whole) store_point(kFree, *process, rows_.relative(origin.time), 0);
}

void HeapTracker::on_exec(const events::Exec& exec) {
  on_program_ended(exec.pid);
  if (options_.is_preloaded) heaps_[exec.pid].unwatched_program = exec.comm;
}

void HeapTracker::on_program_ended(int32_t pid) {
  const auto heap = heaps_.extract(pid);
  if (!heap || !heap.mapped().unwatched_program) return;
  warn_(
      fmt::format("the allocations of {} were not seen, so it may leak all the same\n"
                  "--alloc needs a dynamically linked {} program that is not set-user-ID, and runs with "
                  "locus's environment, user and PID namespace",
                  printable(heap.mapped().unwatched_program.value_or("")), arch::native().name));
}

void HeapTracker::measure_resident_sizes(uint64_t time) {
  if (time < next_measurement_) return;
  const uint64_t begun = now_ns();
  for (const int32_t pid : processes_.pids()) {
    TrackedProcess& process = *processes_.find(pid);
    const uint64_t resident = process.ended_at || process.in_exec ? 0 : resident_size_of(pid);
    // Until its exec, a launched command is a copy of locus.
    if (resident == 0 || process.space.empty() || std::exchange(heaps_[pid].resident, resident) == resident)
      continue;
    store_point(kRss, process, rows_.relative(time), resident);
  }
  next_measurement_ = time + std::max(kMeasuringInterval, (now_ns() - begun) * kRestPerMeasuring);
}

void HeapTracker::carry_over(Block& block, TrackedProcess& process) {
  block.sample.stack = rows_.stack(block.frames);
  const int32_t tid = process.threads.contains(block.tid) ? block.tid : process.threads.begin()->first;
  block.sample.thread = rows_.thread(process, tid, processes_.thread_of(process, tid));
  block.sample.event = event(kHeld);
  block.sample.details = describe(block);
}

void HeapTracker::carry_over(uint64_t boundary) {
  part_begin_ = boundary;
  type_.clear();
  absl::erase_if(heaps_, [&](auto& entry) {
    TrackedProcess* process = processes_.find(entry.first);
    if (process == nullptr || process->threads.empty()) return true;
    Heap& heap = entry.second;
    if (heap.is_seen_whole) store_point(kFree, *process, boundary, 0);
    if (heap.resident != 0) store_point(kRss, *process, boundary, heap.resident);
    // A mapping with a hole is several blocks here, and one in the file.
    absl::btree_map<uint64_t, profile::Sample> held;
    const auto hold = [&](Block& block) {
      carry_over(block, *process);
      const auto [sum, is_new] = held.try_emplace(block.number, block.sample);
      if (!is_new) sum->second.period += block.sample.period;
    };
    for (auto& block : heap.blocks) hold(block.second);
    for (auto& block : heap.mappings) hold(block.second);
    for (const auto& each : held) rows_.writer().add_sample(each.second);
    return false;
  });
}

void HeapTracker::finish() {
  while (!heaps_.empty()) on_program_ended(heaps_.begin()->first);
}

}  // namespace locus::record
