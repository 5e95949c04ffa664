// Rows for generated code that its runtime says nothing about, from the instructions in the process.
//
// Most of it has a path to a return, like any other code. For the rest there is what other sites of the
// same process have shown: that its code keeps a frame pointer, or which native functions call into it.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <functional>
#include <memory>

#include "unwind/walker.h"

namespace locus::unwind {

class GeneratedRules {
 public:
  // Fills `out` from the process's memory. False if it cannot be read, or no longer.
  using ReadMemory = std::function<bool(RuntimeAddress address, std::span<uint8_t> out)>;

  explicit GeneratedRules(ReadMemory read) : read_(std::move(read)) {}

  // Looks for an interpreter whose generated code runs in the interpreter's own frame.
  void on_mapped_file(const std::shared_ptr<const elf::ElfFile>& file);
  // What was read before this time may have been replaced.
  void begin_sample(uint64_t time) { time_ = time; }

  // Null if no path tells. Valid until the next call.
  const Row* row_at(const arch::Arch& arch, Site site, Target& target);
  // True also if the code cannot be read.
  bool follows_call(const arch::Arch& arch, RuntimeAddress address);
  // Whether all but a few of the frames seen so far have a frame record.
  bool keeps_frame_pointer() const { return !host_ && frames_without_record_ * 20 <= frames_with_record_; }

  // Notes that `row` has led out of generated code, to this return address in a file.
  void learn_entry(RuntimeAddress return_address, const Row& row);
  // A row that leads to such a return address, if one lies just above SP and none into `code` lies below it.
  std::optional<Row> row_to_known_entry(const Cursor& cursor, const Code& code, Target& target);

 private:
  static constexpr size_t kPageSize = 4096;
  static constexpr size_t kLongestInstruction = 16;

  struct Page {
    std::vector<uint8_t> bytes;  // with the start of the next page; empty if it could never be read
    uint64_t read_at = 0;
  };
  struct Rule {
    std::unique_ptr<Row> row;
    size_t code_hash = 0;
    uint64_t checked_at = 0;
  };

  // An interpreter that generated code jumps into the middle of, so that it runs in the interpreter's frame.
  struct Host {
    CodeRange range;  // of run-time addresses
    Row row;
  };

  Bytes code_at(Vma address);
  size_t hash_code_at(Vma address);
  std::unique_ptr<Row> find_row(const arch::Arch& arch, Site site, Target& target);
  void look_for_host(const arch::Arch& arch, std::span<const Vma> jump_targets, Target& target);
  bool follows_call_of_host(const arch::Arch& arch, RuntimeAddress address, Target& target);

  ReadMemory read_;
  uint64_t time_ = 0;
  absl::flat_hash_map<uint64_t, Page> pages_;
  absl::flat_hash_map<std::pair<uint64_t, bool>, Rule> rules_;
  absl::flat_hash_set<uint64_t> after_calls_;
  absl::flat_hash_map<uint64_t, Row> entries_;  // by return address
  std::optional<Row> interpreter_row_;
  std::optional<Host> host_;
  size_t frames_with_record_ = 0;
  size_t frames_without_record_ = 0;
};

}  // namespace locus::unwind
