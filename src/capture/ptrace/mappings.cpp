#include "capture/ptrace/mappings.h"

#include <absl/container/flat_hash_set.h>
#include <fcntl.h>
#include <sys/ioctl.h>

#include <algorithm>

#include "base/clock.h"
#include "capture/ptrace/task_files.h"
#include "process/existing.h"
#include "process/mapping_path.h"

namespace locus::capture {
namespace {

using process::MapsEntry;

// A check that takes longer than this gets only a small part of the time.
constexpr uint64_t kQuickCheck = 60'000;
constexpr uint64_t kCheckCostFactor = 200;
constexpr size_t kMostBytesSearched = 64 << 10;

// struct procmap_query of Linux 6.11, as far as it is needed; the kernel takes a shorter one.
struct AreaQuery {
  uint64_t size = sizeof(AreaQuery);
  uint64_t flags = 0;
  uint64_t address = 0;
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t permissions = 0;
  uint64_t page_size = 0;
  uint64_t offset = 0;
  uint64_t inode = 0;
  uint32_t major = 0;
  uint32_t minor = 0;
};
constexpr unsigned long kProcmapQuery = 0xc0686611;
constexpr uint64_t kOnlyExecutable = 0x04;
constexpr uint64_t kOrNext = 0x10;

std::optional<AreaQuery> query_area(const UniqueFd& maps, RuntimeAddress address, uint64_t flags) {
  AreaQuery query{.flags = flags, .address = address.value};
  return ioctl(maps.get(), kProcmapQuery, &query) == 0 ? std::optional(query) : std::nullopt;
}

bool is_same_mapping(const MapsEntry& one, const MapsEntry& other) {
  return one.start == other.start && one.end == other.end && one.offset == other.offset &&
         one.file == other.file;
}

bool is_same_area(const MapsEntry& known, const std::optional<AreaQuery>& found) {
  return found && is_same_mapping(known, {RuntimeAddress(found->start),
                                          RuntimeAddress(found->end),
                                          FileOffset(found->offset),
                                          {found->major, found->minor, found->inode}});
}

const MapsEntry* entry_at(const std::vector<MapsEntry>& entries, RuntimeAddress address) {
  const auto entry = std::partition_point(entries.begin(), entries.end(),
                                          [&](const MapsEntry& each) { return each.end <= address; });
  return entry != entries.end() && entry->start <= address ? &*entry : nullptr;
}

// A program may copy its text to huge pages and move them into place. That is still the file's code.
bool is_moved_text(const MapsEntry& entry, const MapsEntry* old, int32_t tid) {
  if (old == nullptr || old->file.inode == 0 || !process::is_anonymous(entry.path) || entry.end > old->end)
    return false;
  std::array<uint8_t, 1024> in_memory{};
  std::array<uint8_t, 1024> in_file{};
  const auto file = open_regular_file(fmt::format("/proc/{}/root{}", tid, old->path));
  const FileOffset offset = old->offset + (entry.start - old->start);
  return file && read_at(file->get(), offset.value, in_file.data(), in_file.size()) == in_file.size() &&
         process::read_memory(tid, entry.start, in_memory.data(), in_memory.size()) == in_memory.size() &&
         in_memory == in_file;
}

}  // namespace

void Mappings::inherit(const Mappings& parent) {
  code_ = parent.code_;
  if (parent.check_cost_ > kQuickCheck) next_check_ = now_ns() + parent.check_cost_ * kCheckCostFactor;
  check_cost_ = parent.check_cost_;
}

bool Mappings::skips_checks() const { return queries_ && now_ns() < next_check_; }

void Mappings::note_cost_since(uint64_t begun) {
  const uint64_t now = now_ns();
  check_cost_ = now - begun;
  next_check_ = check_cost_ > kQuickCheck ? now + std::min(check_cost_ * kCheckCostFactor, kSecond) : 0;
}

bool Mappings::matches_queries() {
  const uint64_t begun = now_ns();
  RuntimeAddress next;
  for (const MapsEntry& known : *code_) {
    if (!is_same_area(known, query_area(queries_, next, kOnlyExecutable | kOrNext))) return false;
    next = known.end;
  }
  if (code_->empty() || query_area(queries_, next, kOnlyExecutable | kOrNext)) return false;
  note_cost_since(begun);
  return true;
}

void Mappings::update_for(const OwnedSample& copy, unsigned word_size, Bytes stack, EventQueue& queue) {
  if (!skips_checks()) return;
  absl::flat_hash_set<const MapsEntry*> involved = {entry_at(*code_, copy.sample.ip)};
  const auto involve = [&](uint64_t word) {
    if (const MapsEntry* entry = entry_at(*code_, RuntimeAddress(word))) involved.insert(entry);
  };
  std::ranges::for_each(copy.registers.values, involve);
  for (ByteReader words(stack.first(std::min(stack.size(), kMostBytesSearched)));
       words.remaining() >= word_size;)
    involve(words.word(word_size));
  const bool holds = std::ranges::all_of(involved, [&](const MapsEntry* entry) {
    return entry != nullptr && is_same_area(*entry, query_area(queries_, entry->start, kOnlyExecutable));
  });
  if (!holds) read_again(copy.sample, queue);
}

bool Mappings::is_unchanged(const events::Origin& origin) {
  if (!queries_ && !faults_) {
    queries_.reset(open(fmt::format("/proc/{}/maps", origin.tid).c_str(), O_RDONLY | O_CLOEXEC));
    if (!query_area(queries_, RuntimeAddress(), kOrNext)) queries_.reset();
  }
  if (queries_) return skips_checks() || matches_queries();
  // Code in a new mapping cannot run before a page fault has brought it in.
  const auto process = parse_task_state(read_file(fmt::format("/proc/{}/stat", origin.pid)).value_or(""));
  if (!process) return false;
  const bool has_faulted = process->faults != faults_;
  faults_ = process->faults;
  return !has_faulted;
}

bool Mappings::update(const events::Origin& origin, EventQueue& queue) {
  return is_unchanged(origin) || read_again(origin, queue);
}

bool Mappings::read_again(const events::Origin& origin, EventQueue& queue) {
  // The descriptor answers only while the thread that it was opened for lives.
  if (queries_ && !query_area(queries_, RuntimeAddress(), kOrNext)) queries_.reset();
  auto entries = process::read_own_view_of_maps(origin.tid);
  if (!entries || entries->empty()) {
    faults_.reset();
    return false;
  }
  areas_.clear();
  std::vector<MapsEntry> code;
  for (MapsEntry& entry : *entries) {
    if (!queries_) areas_.push_back({entry.start, entry.end});
    // These two belong to no process, and queries do not show them.
    if (entry.executable && entry.path != "[vsyscall]" && entry.path != "[vectors]")
      code.push_back(std::move(entry));
  }
  send_changes(code, origin, queue);
  code_ = std::make_shared<std::vector<MapsEntry>>(std::move(code));
  return true;
}

void Mappings::send_changes(const std::vector<MapsEntry>& code, const events::Origin& origin,
                            EventQueue& queue) const {
  for (const MapsEntry& old : *code_) {
    if (entry_at(code, old.start) != nullptr) continue;
    events::Map gone = old.as_event(origin);
    gone.executable = false;
    queue.push_map(gone);
  }
  for (const MapsEntry& entry : code) {
    const MapsEntry* old = entry_at(*code_, entry.start);
    if (old != nullptr && is_same_mapping(*old, entry)) continue;
    if (!is_moved_text(entry, old, origin.tid)) queue.push_map(entry.as_event(origin));
  }
}

std::optional<Mappings::Area> Mappings::area_at(RuntimeAddress address) const {
  if (queries_) {
    const auto found = query_area(queries_, address, 0);
    if (!found) return std::nullopt;
    return Area{RuntimeAddress(found->start), RuntimeAddress(found->end)};
  }
  const auto area = std::partition_point(areas_.begin(), areas_.end(),
                                         [&](const Area& each) { return each.end <= address; });
  return area != areas_.end() && area->start <= address ? std::optional(*area) : std::nullopt;
}

}  // namespace locus::capture
