// The kernel sends an event for each new executable mapping, and none for munmap or mremap. So the mappings
// from events are compared with /proc/PID/maps now and then, and when an address lies in none of them.
//
// A snapshot of /proc is newer than the sample in hand. It may fill a hole at once, but what it removes or
// replaces must wait until the events have reached the snapshot's time. Otherwise a sample in a library
// that has since been unloaded would be given to the library that took its place.
#include "record/tracking/mapper.h"

#include <elf.h>

#include <algorithm>
#include <array>

#include "base/clock.h"
#include "process/existing.h"
#include "process/mapping_path.h"

namespace locus::record {
namespace {

// Rereads take at most a twentieth of one CPU, with 50 ms of them in hand for a burst.
constexpr uint64_t kRereadCostFactor = 20;
constexpr uint64_t kRereadBurst = kSecond;
// A sampled process is checked this often, unless that would take over a thousandth of a CPU.
constexpr uint64_t kCheckInterval = kSecond;
constexpr uint64_t kSparseCheckInterval = 20 * kSecond;
constexpr uint64_t kCheckCostFactor = 1000;
constexpr uint64_t kFileRetryInterval = 20 * kMillisecond;
// Fewer are simply copied at a fork.
constexpr size_t kFewestSharedMappings = 64;

void tell_runtimes(TrackedProcess& process, const CodeMapping& mapping) {
  const UserImage& image = *mapping.payload.image;
  if (!process.generated || image.is_generated() || image.awaited) return;
  process.generated->on_mapped_file({image.description.path, mapping.start, mapping.offset, image.elf});
}

// A program may copy its text to huge pages and move them into place. That is still the same code.
bool holds_the_files_code(const CodeMapping& mapping, const process::MapsEntry& entry, int32_t tid) {
  const auto& file = mapping.payload.image->elf;
  const RuntimeAddress start = std::max(mapping.start, entry.start);
  const uint64_t offset = mapping.offset_of(start).value;
  std::array<uint8_t, 1024> memory{};
  return file && offset <= file->bytes().size() && file->bytes().size() - offset >= memory.size() &&
         process::read_memory(tid, start, memory.data(), memory.size()) == memory.size() &&
         std::equal(memory.begin(), memory.end(), file->bytes().data() + offset);
}

bool is_same_file(const CodeMapping& mapping, const process::MapsEntry& entry) {
  const std::string& path = mapping.payload.image->description.path;
  if (process::is_kernel_provided(entry.path)) return entry.path == path;
  // On overlayfs, /proc and mapping events may give different inodes.
  const bool same_file = entry.file.inode == mapping.payload.inode || entry.path == path;
  return same_file && entry.start.value - entry.offset.value == mapping.start.value - mapping.offset.value;
}

bool agrees(const CodeMapping& mapping, const process::MapsEntry& entry, int32_t tid) {
  const bool anonymous = process::is_anonymous(entry.path);
  if (mapping.payload.image->is_generated()) return anonymous || process::is_nameless_file(entry.path);
  return anonymous ? entry.executable && holds_the_files_code(mapping, entry, tid)
                   : is_same_file(mapping, entry);
}

const process::MapsEntry* executable_entry_at(const MapsSnapshot& snapshot, RuntimeAddress address) {
  const auto entry =
      std::partition_point(snapshot.entries.begin(), snapshot.entries.end(),
                           [&](const process::MapsEntry& each) { return each.end <= address; });
  return entry != snapshot.entries.end() && entry->start <= address && entry->executable ? &*entry : nullptr;
}

}  // namespace

Mapper::Mapper(ImageCache& images, TrackingObserver& observer, const TrackingOptions& options, Warn warn)
    : images_(images),
      observer_(observer),
      chains_(options.chains),
      warn_(std::move(warn)),
      live_(options.live),
      check_interval_(options.is_sparse ? kSparseCheckInterval : kCheckInterval) {}

void Mapper::map(TrackedProcess& process, const events::Map& map) {
  if (process.snapshot) {
    // One that was taken while this event happened may or may not show it.
    if (map.time > process.snapshot->ended) apply(process, *process.snapshot, map);
    if (map.time >= process.snapshot->begun) process.snapshot.reset();
  }
  if (map.executable) {
    place(process, map);
  } else if (map.start + map.length > map.start) {
    // A JIT makes its code writable for a moment; anything else that was there is gone.
    const CodeMapping* old = process.space.find(map.start);
    if (old != nullptr && !old->payload.image->is_generated())
      erase(process, map.start, map.start + map.length, map.time);
  }
}

void Mapper::place(TrackedProcess& process, const events::Map& map, uint64_t since) {
  const RuntimeAddress end = map.start + map.length;
  if (end <= map.start) return;
  if (process::is_anonymous(map.path)) return place_generated(process, map.start, end, since);
  process::Sighted mapper = process.sighted(map.tid);
  if (mapper.program.empty()) mapper.program = process::without_deleted_suffix(map.path);
  const auto image = images_.get(map, mapper, process.root, process.arch);
  if (!image) return place_generated(process, map.start, end, since);
  if (image->awaited) process.next_file_retry = std::min(process.next_file_retry, since + kFileRetryInterval);

  const bool from_kernel = process::is_kernel_provided(map.path);
  const FileOffset offset = from_kernel ? FileOffset(0) : map.offset;
  if (process.program.empty() && !from_kernel) {
    process.program = image->description.path;
    process.program_address = map.start;
  }
  if (process.arch == nullptr && image->elf) process.arch = image->elf->arch();
  const CodeMapping* old = process.space.find(map.start);
  if (old != nullptr && old->payload.image == image && old->end >= end && old->offset_of(map.start) == offset)
    return;
  insert(process, {map.start, end, offset, {image, map.file.inode, since}});
  tell_runtimes(process, *process.space.find(map.start));
  if (image->interpreter && chains_ != nullptr && !process.script)
    follow_interpreter(process, *process.space.find(map.start));
}

void Mapper::follow_interpreter(TrackedProcess& process, const CodeMapping& mapping) {
  const UserImage& image = *mapping.payload.image;
  for (const Segment& segment : image.description.segments) {
    // The kernel may first report the whole file, or a page that two segments share.
    const bool holds_it = segment.offset < mapping.offset_of(mapping.end) &&
                          mapping.offset < segment.offset + segment.file_size;
    if ((segment.flags & PF_X) == 0 || !holds_it) continue;
    const uint64_t bias =
        mapping.start.value - mapping.offset.value + segment.offset.value - segment.vma.value;
    process.script = std::make_unique<ScriptTracker>(
        image.interpreter, runtime::ScriptProcess{process.description.pid, bias, warn_}, *chains_);
    return;
  }
}

void Mapper::retry_awaited_files(TrackedProcess& process, const events::Origin& origin) {
  process.next_file_retry = UINT64_MAX;
  std::vector<CodeMapping> waiting;
  process.space.for_each([&](const CodeMapping& mapping) {
    if (mapping.payload.image->awaited) waiting.push_back(mapping);
  });
  for (const CodeMapping& mapping : waiting) {
    const UserImage::AwaitedFile& file = *mapping.payload.image->awaited;
    const events::Origin mapped{mapping.payload.since, origin.pid, origin.tid};
    place(process, {mapped, mapping.start, mapping.end - mapping.start, mapping.offset, file.path, file.id},
          origin.time);
  }
}

// The kernel reports a whole area after merging it with its neighbours, and again after each mprotect.
// Code must keep its region and offset through all that.
void Mapper::place_generated(TrackedProcess& process, RuntimeAddress start, RuntimeAddress end,
                             uint64_t time) {
  stop_sharing(process);
  process.has_mapped_generated_code = true;
  const auto generated_at = [&](RuntimeAddress address) {
    CodeMapping* mapping = process.space.find(address);
    return mapping != nullptr && mapping->payload.image->is_generated() ? mapping : nullptr;
  };
  // Areas that it merged with from below stay as they are, up to the first gap.
  std::shared_ptr<UserImage> region;
  RuntimeAddress piece_start = start;
  while (const CodeMapping* known = start < end ? generated_at(start) : nullptr) {
    region = known->payload.image;
    piece_start = known->start;
    start = known->end;
  }
  // So do those from above.
  while (const CodeMapping* known = start < end ? generated_at(end - 1) : nullptr) end = known->start;
  if (start >= end) return;

  if (!region) region = make_generated_image(process.description.pid, start, process.arch);
  insert(process, {piece_start, end, FileOffset(piece_start - region->region_start()), {region, 0, time}});
}

void Mapper::erase(TrackedProcess& process, RuntimeAddress start, RuntimeAddress end, uint64_t time) {
  if (process.space.overlaps(start, end)) stop_sharing(process);
  process.space.erase(
      start, end, [&](const CodeMapping& old) { observer_.end_mapping(old, time); },
      [&](CodeMapping& rest) {
        rest.payload.since = time;
        observer_.begin_mapping(process, rest);
      });
}

void Mapper::insert(TrackedProcess& process, CodeMapping mapping) {
  stop_sharing(process);
  erase(process, mapping.start, mapping.end, mapping.payload.since);
  observer_.begin_mapping(process, process.space.insert(std::move(mapping)));
}

void Mapper::inherit(TrackedProcess& child, TrackedProcess& parent, uint64_t time) {
  child.space = parent.space;
  child.shares_space_since = time;
  child.has_mapped_generated_code = parent.has_mapped_generated_code;
  child.next_file_retry = parent.next_file_retry;
  if (parent.script) child.script = parent.script->for_child(child.description.pid);
  if (child.space.size() < kFewestSharedMappings) stop_sharing(child);
}

void Mapper::stop_sharing(TrackedProcess& process) {
  if (!process.shares_space_since) return;
  const uint64_t since = *std::exchange(process.shares_space_since, std::nullopt);
  process.description.mapping_set = profile::kNone;
  observer_.update(process);
  process.space.unshare();
  absl::flat_hash_map<const UserImage*, std::shared_ptr<UserImage>> regions;
  process.space.for_each([&](CodeMapping& mapping) {
    mapping.payload.since = since;
    if (std::shared_ptr<UserImage>& image = mapping.payload.image; image->is_generated()) {
      std::shared_ptr<UserImage>& own = regions[image.get()];
      if (!own) own = make_generated_image(process.description.pid, image->region_start(), process.arch);
      image = own;
    }
    observer_.begin_mapping(process, mapping);
  });
}

void Mapper::replay_files(TrackedProcess& process) {
  process.space.for_each([&](const CodeMapping& mapping) { tell_runtimes(process, mapping); });
}

bool Mapper::may_reread() const { return live_ && in_debt_until_ <= now_ns() + kRereadBurst; }

bool Mapper::shows_same_program(TrackedProcess& process, const MapsSnapshot& snapshot) {
  const CodeMapping* program = process.space.find(process.program_address);
  if (program == nullptr || program->payload.image->is_generated()) return true;
  return std::any_of(snapshot.entries.begin(), snapshot.entries.end(),
                     [&](const auto& entry) { return is_same_file(*program, entry); });
}

std::optional<MapsSnapshot> Mapper::take_snapshot(TrackedProcess& process, int32_t tid) {
  MapsSnapshot snapshot{.begun = now_ns()};
  if (process.ended_at || !may_reread()) return std::nullopt;
  const uint64_t cpu_before = now_ns(CLOCK_THREAD_CPUTIME_ID);
  auto entries = process::read_own_view_of_maps(tid);
  if (!entries) entries = process::read_own_view_of_maps(process.description.pid);
  const uint64_t cost = now_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_before;
  snapshot.ended = now_ns();
  in_debt_until_ = std::max(in_debt_until_, snapshot.ended) + cost * kRereadCostFactor;
  process.last_reread = snapshot.begun;
  process.next_check = snapshot.ended + std::max(check_interval_, cost * kCheckCostFactor);
  if (!entries || entries->empty()) return std::nullopt;
  snapshot.entries = std::move(*entries);
  return snapshot;
}

void Mapper::apply(TrackedProcess& process, const MapsSnapshot& snapshot, const events::Origin& origin) {
  RuntimeAddress previous_end;
  for (const process::MapsEntry& entry : snapshot.entries) {
    erase(process, previous_end, entry.start, origin.time);
    previous_end = entry.end;
    uint64_t known_bytes = 0;
    for (RuntimeAddress at = entry.start; at < entry.end;) {
      const CodeMapping* known = process.space.first_ending_after(at);
      if (known == nullptr || known->start >= entry.end) break;
      const RuntimeAddress from = std::max(at, known->start);
      at = std::min(known->end, entry.end);
      if (agrees(*known, entry, origin.tid)) {
        known_bytes += at - from;
      } else {
        erase(process, from, at, origin.time);
      }
    }
    if (entry.executable && known_bytes < entry.end - entry.start) place(process, entry.as_event(origin));
  }
}

void Mapper::catch_up(TrackedProcess& process, const events::Origin& origin) {
  if (process.snapshot && origin.time > process.snapshot->ended) {
    apply(process, *process.snapshot, origin);
    process.snapshot.reset();
  }
  if (!live_ || process.in_exec) return;
  if (origin.time > process.next_file_retry) retry_awaited_files(process, origin);
  if (process.next_check == 0) {
    process.next_check = origin.time + check_interval_;
  } else if (origin.time > process.next_check && !process.snapshot) {
    // It shows a later moment than this sample's, and waits until the events get there.
    process.snapshot = take_snapshot(process, origin.tid);
    if (process.snapshot && !shows_same_program(process, *process.snapshot)) process.snapshot.reset();
  }
}

CodeMapping* Mapper::find_missing(TrackedProcess& process, const events::Origin& origin,
                                  RuntimeAddress address, bool is_leaf) {
  // A caller's address may be garbage from a bad frame, which no reread will ever explain.
  if (origin.time > process.last_reread && (is_leaf || origin.time > process.next_reread_for_caller)) {
    auto snapshot = take_snapshot(process, origin.tid);
    if (snapshot && shows_same_program(process, *snapshot)) process.snapshot = std::move(snapshot);
    process.caller_backoff = std::clamp(process.caller_backoff * 2, 10 * kMillisecond, kSecond);
    process.next_reread_for_caller = origin.time + process.caller_backoff;
  }
  const process::MapsEntry* entry =
      process.snapshot ? executable_entry_at(*process.snapshot, address) : nullptr;
  if (entry == nullptr) return nullptr;
  // If it disagrees with a known mapping, it may well be newer than this sample.
  for (const CodeMapping* known = process.space.first_ending_after(entry->start);
       known != nullptr && known->start < entry->end; known = process.space.first_ending_after(known->end)) {
    if (!agrees(*known, *entry, origin.tid)) return nullptr;
  }
  process.caller_backoff = 0;
  place(process, entry->as_event(origin));
  return process.space.find(address);
}

}  // namespace locus::record
