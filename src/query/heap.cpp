#include "query/heap.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <cmath>

#include "profile/format.h"
#include "query/metric.h"
#include "query/wait_stacks.h"

namespace locus::query {
namespace {

using profile::kForever;
using profile::Profile;
using profile::Sample;

enum class Role : uint8_t { other, alloc, free, held, rss, growth };

Role role_of(const profile::Event& event) {
  if (event.unit != profile::Unit::bytes) return Role::other;
  if (event.name == profile::kAllocEvent) return Role::alloc;
  if (event.name == profile::kFreeEvent) return Role::free;
  if (event.name == profile::kHeldEvent) return Role::held;
  if (event.name == profile::kGrowthEvent || event.name == profile::kMmapEvent) return Role::growth;
  return event.name == profile::kRssEvent ? Role::rss : Role::other;
}

const profile::Attribute* find_attribute(const Profile& profile, const Sample& sample, std::string_view key) {
  if (sample.details == profile::kNone) return nullptr;
  const auto attributes = profile.attributes_of(profile.details[sample.details]);
  const auto found = std::ranges::find_if(
      attributes, [&](const profile::Attribute& each) { return profile.strings[each.key] == key; });
  return found == attributes.end() ? nullptr : &*found;
}

// A block, or the part of a mapping that was freed at one time.
struct Piece {
  Sample sample;
  uint64_t freed_ns = kForever;
  uint64_t gone_ns = kForever;  // freed, or lost with its process
};

// The heap of one recording.
struct Heap {
  bool is_seen = false;
  absl::flat_hash_set<profile::ProcessId> jvms;
  uint64_t mean = 0;
  std::vector<Piece> pieces;
  absl::flat_hash_map<uint64_t, size_t> blocks;  // by number: the piece that is left

  // The parts of a joined recording hold the same blocks again.
  void add(uint64_t number, const Sample& sample) {
    if (blocks.try_emplace(number, pieces.size()).second) pieces.push_back({sample});
  }

  void free(uint64_t number, const Sample& sample) {
    const auto found = blocks.find(number);
    if (found == blocks.end()) return;
    Piece freed = pieces[found->second];
    freed.sample.period = std::min(freed.sample.period, sample.period);
    freed.freed_ns = sample.time_ns;
    pieces[found->second].sample.period -= freed.sample.period;
    pieces.push_back(freed);
  }
};

class HeapDeriver {
 public:
  HeapDeriver(Profile& profile, const HeapRequest& request)
      : profile_(profile), request_(request), stacks_(profile), heaps_(profile.recordings.size()) {
    for (const profile::Event& event : profile.events) roles_.push_back(role_of(event));
  }

  void derive() {
    for (Sample& sample : profile_.samples) take(sample);
    remove_stored_events();
    for (uint32_t recording = 0; recording < heaps_.size(); ++recording) {
      Heap& heap = heaps_[recording];
      // A JVM's launcher is seen, but says nothing of the JVM.
      std::erase_if(heap.pieces, [&](const Piece& piece) {
        return piece.sample.period == 0 || heap.jvms.contains(profile_.threads[piece.sample.thread].process);
      });
      if (!heap.pieces.empty() || (heap.is_seen && heap.jvms.empty())) add_live_and_peak(recording, heap);
    }
  }

 private:
  void take(Sample& sample) {
    const Role role = roles_[sample.event];
    if (role == Role::other || role == Role::rss) return;
    Heap& heap = heaps_[recording_of(profile_, sample.thread)];
    if (role != Role::growth) heap.mean = profile_.events[sample.event].period;
    const profile::Attribute* number = find_attribute(profile_, sample, profile::kBlockKey);
    if (role == Role::free) {
      heap.is_seen = true;
      if (number != nullptr) heap.free(number->number, sample);
      return;
    }
    const profile::Attribute* size = find_attribute(profile_, sample, profile::kSizeKey);
    const profile::Attribute* type = find_attribute(profile_, sample, profile::kTypeKey);
    profile::Block block{.size = std::max<uint64_t>(size != nullptr ? size->number : sample.period, 1),
                         .call = stacks_.find_call(sample.stack)};
    if (type != nullptr && type->text != profile::kNone) block.type = type->text;
    if (number == nullptr && type != nullptr) heap.jvms.insert(profile_.threads[sample.thread].process);
    describe(sample, block, sample.period);
    if (number != nullptr) heap.add(number->number, sample);
  }

  // `whole` is the weight that the block was sampled with.
  void describe(Sample& sample, profile::Block block, uint64_t whole) {
    const auto weight = static_cast<double>(sample.period);
    block.count = weight / static_cast<double>(block.size);
    block.variance = weight * weight *
                     (1 - std::min(1.0, static_cast<double>(block.size) /
                                            static_cast<double>(std::max<uint64_t>(whole, 1))));
    sample.details = static_cast<profile::DetailsId>(profile_.details.size());
    profile_.details.push_back({.block = block});
  }

  void remove_stored_events() {
    std::vector<uint16_t> new_ids;
    std::vector<profile::Event> kept;
    const auto stays = [&](size_t event) {
      return roles_[event] == Role::other || roles_[event] == Role::alloc || roles_[event] == Role::growth ||
             (roles_[event] == Role::rss && request_.keeps_rss);
    };
    for (size_t event = 0; event < roles_.size(); ++event) {
      new_ids.push_back(static_cast<uint16_t>(kept.size()));
      if (stays(event)) kept.push_back(profile_.events[event]);
    }
    keep_samples(profile_,
                 [&](Sample& sample) { return stays(std::exchange(sample.event, new_ids[sample.event])); });
    profile_.events = std::move(kept);
  }

  // What a process leaves at its exit has leaked, and shows at the end; but before that it takes no more
  // room.
  void find_exits(Heap& heap) const {
    const auto exit_of = [&](const Piece& piece) {
      return profile_.processes[profile_.threads[piece.sample.thread].process].end_ns;
    };
    uint64_t last_exit = 0;
    for (const Piece& piece : heap.pieces) last_exit = std::max(last_exit, exit_of(piece));
    for (Piece& piece : heap.pieces)
      piece.gone_ns = std::min(piece.freed_ns, exit_of(piece) == last_exit ? kForever : exit_of(piece));
  }

  // Its time and its height.
  static std::pair<uint64_t, uint64_t> find_peak(const Heap& heap, uint64_t from_ns, uint64_t to_ns) {
    std::vector<std::tuple<uint64_t, bool, uint64_t>> changes;  // frees first
    for (const Piece& piece : heap.pieces) {
      const uint64_t begin_ns = std::max(piece.sample.time_ns, from_ns);
      if (begin_ns >= std::min(piece.gone_ns, to_ns)) continue;
      changes.emplace_back(begin_ns, true, piece.sample.period);
      changes.emplace_back(piece.gone_ns, false, piece.sample.period);
    }
    std::ranges::sort(changes);
    std::pair<uint64_t, uint64_t> peak(from_ns, 0);
    uint64_t bytes = 0;
    for (const auto& [time_ns, is_new, change] : changes) {
      bytes = is_new ? bytes + change : bytes - change;
      if (bytes > peak.second) peak = {time_ns, bytes};
    }
    return peak;
  }

  uint16_t event_named(std::string_view name, uint64_t mean) {
    const auto found = std::ranges::find_if(profile_.events, [&](const profile::Event& each) {
      return each.name == name && each.period == mean;
    });
    const auto id = static_cast<uint16_t>(found - profile_.events.begin());
    if (found == profile_.events.end())
      profile_.events.push_back({.name = std::string(name), .period = mean, .unit = profile::Unit::bytes});
    return id;
  }

  void add_piece(const Piece& piece, uint16_t event, uint64_t time_ns) {
    Sample sample = piece.sample;
    profile::Block block = *block_of(profile_, sample);
    const auto whole = static_cast<uint64_t>(block.count * static_cast<double>(block.size));
    if (request_.keeps_all_blocks) {
      block.freed_ns = piece.freed_ns;
      block.gone_ns = piece.gone_ns;
    }
    describe(sample, block, whole);
    sample.event = event;
    sample.time_ns = time_ns;
    profile_.samples.push_back(sample);
  }

  void add_live_and_peak(uint32_t id, Heap& heap) {
    if (profile_.events.size() + 2 > UINT16_MAX) return;
    const profile::Recording& recording = profile_.recordings[id];
    const auto [from_ns, to_ns] =
        request_.ranges.empty() ? std::pair(uint64_t{0}, kForever) : request_.ranges[id];
    const uint64_t end_ns = recording.begin_ns + recording.counters.duration_ns;
    find_exits(heap);
    const auto [peak_ns, peak_bytes] = find_peak(heap, std::max(from_ns, recording.begin_ns), to_ns);
    const bool has_begun = recording.begin_ns < to_ns;
    const auto verdict =
        request_.parts != nullptr
            ? request_.parts->judge(recording, has_begun && from_ns < end_ns ? peak_bytes : 0, has_begun)
            : HeapParts::Verdict();
    const uint16_t live = event_named(kLiveEvent, heap.mean);
    const uint16_t peak = event_named(kPeakEvent, heap.mean);
    for (Piece& piece : heap.pieces) {
      const uint64_t time_ns = piece.sample.time_ns;
      // A later free is beyond what the reader has asked for.
      if (piece.freed_ns >= to_ns) piece.freed_ns = kForever;
      const bool is_live =
          to_ns >= end_ns ? piece.freed_ns == kForever : time_ns < to_ns && piece.gone_ns >= to_ns;
      if (verdict.has_live && (is_live || request_.keeps_all_blocks)) add_piece(piece, live, time_ns);
      if (verdict.has_peak && peak_bytes > 0 && time_ns <= peak_ns && piece.gone_ns > peak_ns)
        add_piece(piece, peak, peak_ns);
    }
  }

  Profile& profile_;
  const HeapRequest& request_;
  WaitStacks stacks_;
  std::vector<Role> roles_;  // by event
  std::vector<Heap> heaps_;
};

}  // namespace

HeapParts::Verdict HeapParts::judge(const profile::Recording& part, uint64_t peak_bytes, bool has_begun) {
  if (part.series.empty()) return {};
  if (!has_begun) return {false, false};
  const auto [entry, is_new] = choices_.try_emplace(part.series, Choice{part.part, part.part, peak_bytes});
  Choice& choice = entry->second;
  if (is_second_pass_) return {part.part == choice.last, part.part == choice.highest};
  has_choice_ |= !is_new;
  choice.last = std::max(choice.last, part.part);
  if (peak_bytes > choice.peak_bytes) choice = {choice.last, part.part, peak_bytes};
  return {};
}

bool HeapParts::needs_second_pass() {
  is_second_pass_ = true;
  return has_choice_;
}

bool has_heap(const Profile& profile) {
  return std::ranges::any_of(profile.events,
                             [](const profile::Event& event) { return role_of(event) != Role::other; });
}

void derive_heap(Profile& profile, const HeapRequest& request) {
  if (has_heap(profile)) HeapDeriver(profile, request).derive();
}

Result<void> keep_allocations(Profile& profile) {
  std::erase_if(profile.samples, [&](const Sample& sample) { return block_of(profile, sample) == nullptr; });
  if (profile.samples.empty()) return fail("there are no allocations to group\nRecord with --alloc");
  return {};
}

std::vector<std::pair<uint64_t, uint64_t>> find_resident_sizes(const Profile& profile) {
  std::vector<std::tuple<uint64_t, profile::ProcessId, uint64_t>> changes;
  for (const Sample& sample : profile.samples) {
    const profile::ProcessId process = profile.threads[sample.thread].process;
    if (role_of(profile.events[sample.event]) != Role::rss ||
        sample.time_ns >= profile.processes[process].end_ns)
      continue;
    changes.emplace_back(sample.time_ns, process, sample.period);
  }
  for (profile::ProcessId id = 0; !changes.empty() && id < profile.processes.size(); ++id) {
    if (profile.processes[id].end_ns != kForever) changes.emplace_back(profile.processes[id].end_ns, id, 0);
  }
  std::ranges::sort(changes);
  std::vector<uint64_t> sizes(profile.processes.size());
  std::vector<std::pair<uint64_t, uint64_t>> sums;
  uint64_t sum = 0;
  for (const auto& [time_ns, process, size] : changes) {
    if (sizes[process] != size) sums.emplace_back(time_ns, sum += size - std::exchange(sizes[process], size));
  }
  return sums;
}

std::vector<Sample> take_frees(Profile& profile) {
  std::vector<Sample> frees;
  if (std::ranges::count(profile.events, Role::free, role_of) == 0) return frees;
  std::erase_if(profile.samples, [&](const Sample& sample) {
    const bool is_free = role_of(profile.events[sample.event]) == Role::free;
    if (is_free) frees.push_back(sample);
    return is_free;
  });
  return frees;
}

// With few samples the variance is itself a poor estimate, so one more sample's is added.
uint64_t margin_of_bytes(double variance, uint64_t mean) {
  constexpr double kQuantile = 2.576;
  constexpr double kLargest = 1e19;
  const double one_more = std::min(variance, static_cast<double>(mean) * static_cast<double>(mean));
  return static_cast<uint64_t>(std::min(kLargest, kQuantile * std::sqrt(variance + one_more)));
}

}  // namespace locus::query
