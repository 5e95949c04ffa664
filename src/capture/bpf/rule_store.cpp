#include "capture/bpf/rule_store.h"

#include <elf.h>

#include <algorithm>
#include <cstring>

#include "base/clock.h"
#include "base/text.h"
#include "capture/bpf/rule_cache.h"
#include "process/proc_fs.h"
#include "unwind/saved_sp.h"

namespace locus::capture {
namespace {

constexpr uint64_t kChunkSize = uint64_t{1} << kChunkBits;
// Compiling rules runs on the thread that drains the rings, in short bursts. While samples wait
// it gets half of the time.
constexpr uint64_t kLongestBurst = 4 * kMillisecond;
// A working set that does not fit must not have us compile all the time. Its stacks are copied.
constexpr uint64_t kEvictionInterval = 10 * kSecond;
// Fewer new chunks are compiled in about the time that it takes to save them.
constexpr uint32_t kFewestChunksToSave = 4;

// The program may read `place` at any moment, and must then find all that it leads to.
template <typename T>
void publish(T& place, T value) {
  __atomic_store_n(&place, value, __ATOMIC_RELEASE);
}

void advance_epoch(KernelTables& tables) { __atomic_add_fetch(&tables.epoch, 1, __ATOMIC_SEQ_CST); }

std::optional<FileOffset> find_build_id(const elf::ElfFile& file) {
  std::string id;
  for (size_t i = 0; i + 1 < file.build_id().size(); i += 2) {
    id += static_cast<char>(parse_number<uint8_t>(file.build_id().substr(i, 2), 16).value_or(0));
  }
  // Linkers put the note near the start.
  const elf::Section* note = file.section(".note.gnu.build-id");
  const auto from =
      static_cast<size_t>(std::min<uint64_t>(note != nullptr ? note->offset.value : 0, file.bytes().size()));
  const size_t at = as_text(file.bytes()).substr(from, 64 << 10).find(id);
  if (id.size() < sizeof(uint64_t) || at == std::string_view::npos) return std::nullopt;
  return FileOffset(from + at);
}

// Where an image has 16 bytes that tell it from others. Without a build ID, that is the end of the index of
// its unwind entries, which any change to the size of its code or tables moves, or the ID that Go gives it.
std::optional<Vma> find_identity(const elf::ElfFile& file) {
  constexpr uint64_t kSize = 16;
  if (const std::optional<FileOffset> id = find_build_id(file)) return to_vma(file.segments(), *id);
  if (const elf::Section* note = file.section(".note.go.buildid"); note != nullptr && note->size >= 3 * kSize)
    return note->vma + (note->size - 2 * kSize);
  const std::optional<Segment> index = file.program_header(PT_GNU_EH_FRAME);
  if (!index || index->file_size < kSize) return std::nullopt;
  return index->vma + (index->file_size - kSize);
}

KernelRule kernel_rule(const unwind::CompactRule& rule) {
  using Kind = unwind::CompactRule::Kind;
  const bpf_u32 kind = rule.kind == Kind::outermost ? kRuleOutermost
                       : rule.kind == Kind::from_sp ? kRuleFromSp
                       : rule.kind == Kind::from_fp ? kRuleFromFp
                                                    : kRuleUnknown;
  return {rule.cfa_offset, rule.return_address_slot, rule.fp_slot, kind};
}

KernelRule kernel_rule(const arch::Arch& arch, const unwind::Row& row) {
  if (const KernelRule usual = kernel_rule(unwind::compact(arch, row)); usual.kind != kRuleUnknown)
    return usual;
  const unwind::CfaRule cfa = unwind::simplified_cfa(row);
  const bool is_at_fp = cfa.base == arch.fp && unwind::is_fp_saved_at_fp(arch, row);
  unwind::Row plain = row;
  plain.origin = unwind::Row::Origin::table;
  plain.cfa = {cfa.base, cfa.offset};
  if (is_at_fp) plain.registers[arch.fp] = {};
  KernelRule rule = kernel_rule(unwind::compact(arch, plain));
  if (rule.kind == kRuleUnknown) return rule;
  if (is_at_fp) rule.fp_slot = kSlotAtFp;
  if (cfa.through) rule.kind = rule.kind == kRuleFromSp ? kRuleThroughSp : kRuleThroughFp;
  rule.through = cfa.through.value_or(0);
  return rule;
}

Vma start_of(uint64_t chunk, const KernelMapping& mapping, const unwind::Code& code) {
  return Vma(chunk * kChunkSize - mapping.to_position - code.bias);
}

}  // namespace

RuleStore::RuleStore(KernelTables& tables, const arch::Arch& arch, uint32_t row_limit, const DiskCache& cache)
    : tables_(tables), arch_(arch), row_limit_(row_limit), cache_(cache) {}

void RuleStore::offer(const OfferedCode& offered, RuntimeAddress address, uint64_t time) {
  if (offered.file.arch() != &arch_) return;
  if (is_full_ && time >= next_eviction_) evict_all(time);
  const KernelMapping* mapping = find_mapping(offered.pid, address);
  if (mapping == nullptr) mapping = add_mapping(offered, address);
  if (mapping == nullptr) return;
  const uint64_t chunk = (address.value + mapping->to_position) / kChunkSize;
  if (tables_.chunks[chunk] == 0)
    load_chunk_in_time(chunk, start_of(chunk, *mapping, offered.code), *offered.code.table);
}

void RuleStore::offer_deep(const OfferedCode& offered, RuntimeAddress address) {
  const KernelMapping* mapping = find_mapping(offered.pid, address);
  if (mapping == nullptr) return;
  const uint64_t chunk = (address.value + mapping->to_position) / kChunkSize;
  if (!chunks_with_gaps_.contains(chunk) &&
      !offered.code.table->range_at(Vma(address.value - offered.code.bias))) {
    chunks_with_gaps_.insert(chunk);
    if (!load_chunk_in_time(chunk, start_of(chunk, *mapping, offered.code), *offered.code.table))
      chunks_with_gaps_.erase(chunk);
  }
}

bool RuleStore::load_ahead(const elf::ElfFile& file, unwind::UnwindTable& table, Vma vma) {
  const Placed* placed = file.arch() == &arch_ ? place(file, table, vma) : nullptr;
  const uint64_t deadline = now_ns() + kLongestBurst;
  for (uint64_t index = 0; placed != nullptr && index < placed->chunk_count; ++index) {
    // The other half of the rows is for code that is known to run.
    if (is_full_ || rows_used_ >= row_limit_ / 2) break;
    const uint64_t chunk = placed->first_chunk + index;
    if (tables_.chunks[chunk] != 0) continue;
    if (now_ns() >= deadline) return true;
    load_chunk(chunk, placed->start + index * kChunkSize, table);
  }
  return false;
}

bool RuleStore::load_chunk_in_time(uint64_t chunk, Vma start, unwind::UnwindTable& table) {
  const uint64_t begun = now_ns();
  if (is_full_ || busy_until_ > begun + kLongestBurst) return false;
  load_chunk(chunk, start, table);
  const uint64_t ended = now_ns();
  busy_until_ = std::max(busy_until_, begun) + 2 * (ended - begun);
  return true;
}

void RuleStore::offer_generated(int32_t pid, const FrameRecipe& recipe) {
  if (recipe.walker == kNoFrames) return withdraw(pid, {}, RuntimeAddress(UINT64_MAX));
  FrameRecipe& stored = add_process(pid).generated;
  if (std::memcmp(&stored, &recipe, sizeof recipe) == 0) return;
  advance_epoch(tables_);
  stored = recipe;
  advance_epoch(tables_);
}

RuntimeAddress RuleStore::missed_address(int32_t pid) const {
  const KernelProcess* process = find_process(pid);
  return RuntimeAddress(process != nullptr ? process->missed : 0);
}

void RuleStore::withdraw(int32_t pid, RuntimeAddress start, RuntimeAddress end) {
  KernelProcess* process = find_process(pid);
  const auto overlaps = [&](const KernelMapping& each) {
    return each.start < end.value && start.value < each.end;
  };
  if (process != nullptr &&
      (end - start == UINT64_MAX ||
       std::any_of(process->mappings, process->mappings + process->mapping_count, overlaps)))
    clear(*process);
}

KernelProcess* RuleStore::find_process(int32_t pid) const {
  const auto key = static_cast<uint32_t>(pid);
  const std::span bucket(tables_.pids.in_slot + first_slot_of(key), kSlotsInBucket);
  const auto found = std::ranges::find(bucket, key);
  return found == bucket.end() ? nullptr : &tables_.processes[&*found - tables_.pids.in_slot];
}

KernelProcess& RuleStore::add_process(int32_t pid) {
  if (KernelProcess* known = find_process(pid)) return *known;
  const auto key = static_cast<uint32_t>(pid);
  const std::span bucket(tables_.pids.in_slot + first_slot_of(key), kSlotsInBucket);
  auto slot = std::ranges::find(bucket, 0U);
  if (slot == bucket.end()) slot = bucket.begin() + evicted_processes_++ % kSlotsInBucket;
  KernelProcess& process = tables_.processes[&*slot - tables_.pids.in_slot];
  if (*slot != 0) clear(process);
  publish(*slot, key);
  return process;
}

const KernelMapping* RuleStore::find_mapping(int32_t pid, RuntimeAddress address) const {
  const KernelProcess* process = find_process(pid);
  if (process == nullptr) return nullptr;
  for (const KernelMapping& mapping : std::span(process->mappings, process->mapping_count)) {
    if (address.value >= mapping.start && address.value < mapping.end) return &mapping;
  }
  return nullptr;
}

const KernelMapping* RuleStore::add_mapping(const OfferedCode& offered, RuntimeAddress address) {
  const unwind::Code& code = offered.code;
  const Placed* placed = place(offered.file, *code.table, Vma(address.value - code.bias));
  if (placed == nullptr) return nullptr;
  KernelProcess& process = add_process(offered.pid);
  if (process.mapping_count == kMappingSlots) {
    advance_epoch(tables_);
    process.mapping_count = 0;
    advance_epoch(tables_);
  }

  KernelMapping& mapping = process.mappings[process.mapping_count];
  mapping = {code.start.value,
             code.end.value,
             placed->first_chunk * kChunkSize - placed->start.value - code.bias,
             placed->id_vma.value + code.bias,
             {placed->id[0], placed->id[1]}};
  publish(process.mapping_count, process.mapping_count + 1);
  // The program cannot take a page fault, and a forked child has yet to touch that page.
  char byte = 0;
  std::ignore = process::read_memory(offered.pid, RuntimeAddress(mapping.id_address), &byte, 1);
  return &mapping;
}

const RuleStore::Placed* RuleStore::place(const elf::ElfFile& file, unwind::UnwindTable& table, Vma vma) {
  const auto segments = file.segments();
  const auto segment = std::find_if(segments.begin(), segments.end(), [&](const Segment& each) {
    return vma >= each.vma && vma - each.vma < each.file_size;
  });
  if (segment == segments.end()) return nullptr;
  const uint64_t chunks = segment->file_size / kChunkSize + 1;
  // A store with fewer rows has no room for code that may not run.
  const std::string source = chunks >= kFewestChunksToSave && row_limit_ == kRowSlots ? table.version() : "";
  std::string cache_key = source.empty() ? "" : fmt::format("rules {} {}", source, segment->vma.value);
  const std::tuple key(file.build_id().empty() ? file.content_id() : file.build_id(), segment->vma.value,
                       segment->file_size);
  if (const auto known = placed_.find(key); known != placed_.end()) {
    if (!known->second) return nullptr;
    // Another file claims that ID, and its rows must not be saved as those of the first.
    if (known->second->cache_key != cache_key) known->second->cache_key.clear();
    return &*known->second;
  }

  const std::optional<Vma> id_vma = find_identity(file);
  const auto id = ByteReader(id_vma ? file.bytes_at(*id_vma) : Bytes()).read<std::array<bpf_u64, 2>>();
  if (!id_vma || id[0] == 0 || chunks > kChunkSlots / 2) {
    placed_.emplace(key, std::nullopt);
    return nullptr;
  }
  is_full_ |= chunks_used_ + chunks > kChunkSlots;
  if (is_full_) return nullptr;
  Placed& placed = placed_[key].emplace(
      Placed{segment->vma, chunks_used_, static_cast<uint32_t>(chunks), *id_vma, id, std::move(cache_key)});
  chunks_used_ += placed.chunk_count;
  restore(placed);
  return &placed;
}

void RuleStore::restore(Placed& placed) {
  const std::optional<std::string> saved =
      placed.cache_key.empty() ? std::nullopt : cache_.load(placed.cache_key);
  if (!saved) return;
  const auto take = [&](const CompiledChunk& chunk) {
    if (chunk.index >= placed.chunk_count || rows_used_ + chunk.rows.size() > row_limit_ / 2) return;
    add_rows(placed.first_chunk + chunk.index, chunk.rows);
    ++placed.restored_chunks;
  };
  restore_chunks(
      *saved, [this](const KernelRule& rule) { return rule_index(rule); }, take);
}

void RuleStore::save() const {
  // With no slot left, rows lack rules that another recording would have room for.
  if (rule_indexes_.size() + 1 == kRuleSlots) return;
  for (const auto& [key, placed] : placed_) {
    if (!placed || placed->cache_key.empty()) continue;
    std::vector<CompiledChunk> chunks;
    for (uint32_t index = 0; index < placed->chunk_count; ++index) {
      const bpf_u64 chunk = tables_.chunks[placed->first_chunk + index];
      if (chunk != 0 && !chunks_with_gaps_.contains(placed->first_chunk + index))
        chunks.push_back({index, {tables_.rows + (chunk >> 32U), static_cast<uint32_t>(chunk)}});
    }
    if (chunks.size() >= placed->restored_chunks + kFewestChunksToSave)
      cache_.store(placed->cache_key, save_chunks({tables_.rules, rule_indexes_.size() + 1}, chunks));
  }
}

void RuleStore::load_chunk(uint64_t chunk, Vma start, unwind::UnwindTable& table) {
  std::vector<uint32_t> rows;
  const auto add_row = [&](Vma from, uint32_t rule) {
    if (rows.empty() || rows.back() % kRuleSlots != rule)
      rows.push_back(static_cast<uint32_t>(from - start) << kRuleBits | rule);
  };
  const unwind::CodeRange all{start, start + kChunkSize};
  std::vector<std::pair<unwind::CodeRange, uint32_t>> rules;
  const auto add_rule = [&](const unwind::Row& row) {
    rules.emplace_back(row.range, rule_index(kernel_rule(arch_, row)));
  };
  table.for_each_row(all, add_rule);
  if (chunks_with_gaps_.contains(chunk)) {
    table.for_each_row_in_gaps(all, add_rule);
    std::stable_sort(rules.begin(), rules.end(),
                     [](const auto& a, const auto& b) { return a.first.start < b.first.start; });
  }
  Vma covered = start;
  for (const auto& [range, rule] : rules) {
    if (range.end <= covered || range.start >= all.end) continue;
    if (range.start > covered) add_row(covered, kRuleUnknown);
    add_row(std::max(range.start, covered), rule);
    covered = range.end;
  }
  if (covered < all.end) add_row(covered, kRuleUnknown);
  add_rows(chunk, rows);
}

void RuleStore::add_rows(uint64_t chunk, std::span<const uint32_t> rows) {
  is_full_ = rows.size() > row_limit_ - rows_used_;
  if (is_full_) return;
  std::copy(rows.begin(), rows.end(), tables_.rows + rows_used_);
  publish<bpf_u64>(tables_.chunks[chunk], bpf_u64{rows_used_} << 32U | rows.size());
  rows_used_ += static_cast<uint32_t>(rows.size());
}

uint32_t RuleStore::rule_index(const KernelRule& rule) {
  if (rule.kind == kRuleUnknown) return kRuleUnknown;
  const std::tuple key(rule.cfa_offset, rule.return_address_slot, rule.fp_slot, rule.kind, rule.through);
  if (const auto known = rule_indexes_.find(key); known != rule_indexes_.end()) return known->second;
  const auto index = static_cast<uint32_t>(rule_indexes_.size() + 1);
  if (index == kRuleSlots) return kRuleUnknown;
  tables_.rules[index] = rule;
  return rule_indexes_[key] = index;
}

void RuleStore::clear(KernelProcess& process) {
  advance_epoch(tables_);
  tables_.pids.in_slot[&process - tables_.processes] = 0;
  process.mapping_count = 0;
  process.generated = {};
  advance_epoch(tables_);
}

// Positions and rules get new meanings, and the new generation keeps the program's cache from the old.
void RuleStore::evict_all(uint64_t time) {
  advance_epoch(tables_);
  for (KernelProcess& process : tables_.processes) process.mapping_count = 0;
  std::fill_n(tables_.chunks, chunks_used_, 0);
  ++tables_.generation;
  advance_epoch(tables_);
  placed_.clear();
  chunks_with_gaps_.clear();
  rule_indexes_.clear();
  chunks_used_ = 0;
  rows_used_ = 0;
  is_full_ = false;
  next_eviction_ = time + kEvictionInterval;
}

}  // namespace locus::capture
