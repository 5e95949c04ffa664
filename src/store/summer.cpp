#include "store/summer.h"

#include <algorithm>
#include <bit>
#include <set>

#include "query/heap.h"
#include "query/labels.h"

namespace locus::store {
namespace {

using profile::kNone;
using query::Key;

// Equal for periods that agree in their first four bits.
uint32_t rounded(uint64_t period) {
  const int dropped = std::max(static_cast<int>(std::bit_width(period)) - 4, 0);
  return static_cast<uint32_t>(dropped) * 16 + static_cast<uint32_t>(period >> dropped);
}

// For each recording, the events that it has samples of, as text. Recordings that differ in this cannot share
// a thread: two events in one recording are never added up, as one event at two rates should be.
std::vector<std::string> describe_events(const profile::Profile& part, const IdMap& events) {
  std::vector<std::set<uint32_t>> sampled(part.recordings.size());
  const profile::Sample* last = nullptr;
  for (const profile::Sample& sample : part.samples) {
    if (last == nullptr || last->thread != sample.thread || last->event != sample.event)
      sampled[query::recording_of(part, sample.thread)].insert(events[sample.event]);
    last = &sample;
  }
  std::vector<std::string> texts(sampled.size());
  for (size_t recording = 0; recording < sampled.size(); ++recording) {
    for (const uint32_t event : sampled[recording]) texts[recording] += fmt::format(" {}", event);
  }
  return texts;
}

}  // namespace

Summer::Summer(Sums sums)
    : sums_(std::move(sums)),
      code_(summed_, has(Key::address) ? GeneratedCode::same_place_and_names : GeneratedCode::same_names) {}

bool Summer::has(Key key) const {
  return std::find(sums_.keys.begin(), sums_.keys.end(), key) != sums_.keys.end();
}

// Equal for the threads that the reader does not tell apart.
std::string Summer::task_key(const profile::Profile& part, profile::ThreadId id) const {
  const profile::Thread& thread = part.threads[id];
  const profile::Process& process = part.processes[thread.process];
  const profile::Recording& recording = part.recordings[process.recording];
  const size_t recording_number = summed_.recordings.size() + process.recording;
  std::string key;
  const auto add = [&](const auto&... values) {
    for (const std::string& text : {fmt::format("{}", values)...})
      key += fmt::format("{}:{}", text.size(), text);
  };
  if (sums_.by_recording) add(recording_number);
  if (has(Key::process) || has(Key::thread)) {
    if (recording.series.empty()) add(recording_number, thread.process);
    add(recording.series, process.pid, process.start_ns, process.name);
  }
  if (has(Key::thread) || sums_.by_thread_number) add(process.pid, thread.tid, thread.comm, thread.name);
  if (has(Key::comm)) add(thread.comm);
  if (has(Key::container)) add(process.container);
  if (has(Key::host)) add(recording.host);
  if (has(Key::label)) add(query::describe_labels(recording));
  return key;
}

IdMap Summer::add_threads(const profile::Profile& part, const IdMap& events) {
  std::vector<uint8_t> sampled(part.threads.size());
  for (const profile::Sample& sample : part.samples) sampled[sample.thread] = 1;
  const std::vector<std::string> event_lists = describe_events(part, events);
  IdMap processes(part.processes.size(), kNone);
  IdMap threads(part.threads.size(), kNone);
  for (profile::ThreadId id = 0; id < threads.size(); ++id) {
    if (sampled[id] == 0) continue;
    const auto [entry, is_new] = threads_.try_emplace(
        task_key(part, id) + event_lists[query::recording_of(part, id)], summed_.threads.size());
    threads[id] = entry->second;
    if (!is_new) continue;
    const profile::ProcessId owner = part.threads[id].process;
    if (processes[owner] == kNone) {
      processes[owner] = static_cast<uint32_t>(summed_.processes.size());
      profile::Process& process = summed_.processes.emplace_back(part.processes[owner]);
      process.mapping_set = kNone;
      process.recording += static_cast<uint32_t>(summed_.recordings.size());
    }
    summed_.threads.emplace_back(part.threads[id]).process = processes[owner];
  }
  summed_.recordings.insert(summed_.recordings.end(), part.recordings.begin(), part.recordings.end());
  return threads;
}

void Summer::add_sample(uint32_t sample_class, profile::StackId stack, const profile::Sample& sample,
                        const profile::Block* block) {
  const uint32_t period = sums_.by_period ? rounded(sample.period / sample.count) : 0;
  uint32_t& id = sample_ids_.try_emplace({sample_class, stack, period}, kNone).first->second;
  if (id == kNone || summed_.samples[id].count > UINT32_MAX - sample.count) {
    id = static_cast<uint32_t>(summed_.samples.size());
    const SampleClass& kind = classes_[sample_class];
    summed_.samples.push_back(
        {.stack = stack, .thread = kind.thread, .cpu = kind.cpu, .event = kind.event, .count = 0});
  }
  profile::Sample& sum = summed_.samples[id];
  query::Amount amount = query::amount_of(sum);
  amount += query::amount_of(sample);
  sum.count = static_cast<uint32_t>(amount.samples);
  sum.period = amount.weight;
  if (block == nullptr) return;
  if (sum.details == kNone) {
    sum.details = static_cast<profile::DetailsId>(summed_.details.size());
    summed_.details.emplace_back();
  }
  std::optional<profile::Block>& blocks = summed_.details[sum.details].block;
  const profile::Block before = blocks.value_or(profile::Block());
  blocks = {
      .call = stack, .count = before.count + block->count, .variance = before.variance + block->variance};
}

Result<void> Summer::add(const profile::Profile& part) {
  LOCUS_ASSIGN(const CodeIds ids, code_.add(part));
  const IdMap threads = add_threads(part, ids.events);
  const bool by_cpu = has(Key::cpu);
  const auto class_of = [&](const profile::Sample& sample) {
    const SampleClass kind{threads[sample.thread], by_cpu ? sample.cpu : kNone,
                           static_cast<uint16_t>(ids.events[sample.event])};
    const auto [entry, is_new] = class_ids_.try_emplace({kind.thread, kind.cpu, kind.event}, classes_.size());
    if (is_new) classes_.push_back(kind);
    return entry->second;
  };

  const bool has_room = summed_.stacks.size() + summed_.samples.size() < sums_.room;
  if (sums_.stacks == Sums::Stacks::whole || (sums_.stacks == Sums::Stacks::totals && has_room)) {
    const IdMap stacks = code_.add_stacks(part, ids.locations);
    for (const profile::Sample& sample : part.samples)
      add_sample(class_of(sample), translate(stacks, sample.stack), sample, query::block_of(part, sample));
    return {};
  }
  for (const profile::Sample& sample : part.samples) {
    const profile::StackId leaf =
        sample.stack == kNone ? kNone
                              : code_.add_stack(kNone, ids.locations[part.stacks[sample.stack].location]);
    add_sample(class_of(sample), leaf, sample, query::block_of(part, sample));
  }
  if (sums_.stacks == Sums::Stacks::leaves) return {};
  const query::Symbols symbols(part);
  for (const query::CallerTotal& caller :
       query::find_caller_totals(query::Grouping(part, symbols, sums_.keys), class_of)) {
    const uint32_t sample_class =
        class_of({.thread = caller.thread, .cpu = caller.cpu, .event = static_cast<uint16_t>(caller.event)});
    const SampleClass& kind = classes_[sample_class];
    const profile::LocationId location = ids.locations[caller.location];
    const auto [entry, is_new] =
        caller_ids_.try_emplace({sample_class, location, caller.frame}, callers_.size());
    if (is_new) callers_.push_back({kind.thread, kind.cpu, kind.event, location, caller.frame});
    callers_[entry->second].amount += caller.amount;
  }
  return {};
}

}  // namespace locus::store
