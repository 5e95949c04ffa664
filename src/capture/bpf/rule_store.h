// Fills the tables that the BPF program walks by, with what recent stacks have needed.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include "base/disk_cache.h"
#include "capture/bpf/tables.h"
#include "capture/rule_sink.h"

namespace locus::capture {

class RuleStore final : public RuleSink {
 public:
  // `tables` starts as zeros. No more than `row_limit` of its rows are used.
  RuleStore(KernelTables& tables, const arch::Arch& arch, uint32_t row_limit = kRowSlots,
            const DiskCache& cache = DiskCache::of_user());

  void offer(const OfferedCode& offered, RuntimeAddress address, uint64_t time) override;
  void offer_deep(const OfferedCode& offered, RuntimeAddress address) override;
  void offer_generated(int32_t pid, const FrameRecipe& recipe) override;
  bool load_ahead(const elf::ElfFile& file, unwind::UnwindTable& table, Vma vma) override;
  RuntimeAddress missed_address(int32_t pid) const override;
  // Something else has been mapped there. All addresses stand for a process that has ended or been replaced.
  void withdraw(int32_t pid, RuntimeAddress start, RuntimeAddress end);
  // Gives the disk cache the rows that took long to compile.
  void save() const;

 private:
  // One segment of an image, and its place among the positions.
  struct Placed {
    Vma start;
    uint32_t first_chunk = 0;
    uint32_t chunk_count = 0;
    Vma id_vma;
    std::array<bpf_u64, 2> id{};
    std::string cache_key{};  // empty if its rows are not to be saved
    uint32_t restored_chunks = 0;
  };

  // Null if it has no slot.
  KernelProcess* find_process(int32_t pid) const;
  KernelProcess& add_process(int32_t pid);
  const KernelMapping* find_mapping(int32_t pid, RuntimeAddress address) const;
  const KernelMapping* add_mapping(const OfferedCode& offered, RuntimeAddress address);
  // Null if it has no place. Valid until the next call.
  const Placed* place(const elf::ElfFile& file, unwind::UnwindTable& table, Vma vma);
  void restore(Placed& placed);
  // False if this is not the time for it.
  bool load_chunk_in_time(uint64_t chunk, Vma start, unwind::UnwindTable& table);
  void load_chunk(uint64_t chunk, Vma start, unwind::UnwindTable& table);
  void add_rows(uint64_t chunk, std::span<const uint32_t> rows);
  uint32_t rule_index(const KernelRule& rule);
  void clear(KernelProcess& process);
  void evict_all(uint64_t time);

  KernelTables& tables_;
  const arch::Arch& arch_;
  uint32_t row_limit_;
  const DiskCache& cache_;
  // By build ID and segment. Empty for an image whose ID cannot be found in memory.
  absl::flat_hash_map<std::tuple<std::string, uint64_t, uint64_t>, std::optional<Placed>> placed_;
  absl::flat_hash_map<std::tuple<int32_t, int16_t, int16_t, uint32_t, int32_t>, uint32_t> rule_indexes_;
  absl::flat_hash_set<uint64_t> chunks_with_gaps_;  // those whose rows also cover code that has no tables
  uint32_t evicted_processes_ = 0;
  uint32_t chunks_used_ = 0;
  uint32_t rows_used_ = 0;
  bool is_full_ = false;
  uint64_t next_eviction_ = 0;
  uint64_t busy_until_ = 0;
};

}  // namespace locus::capture
