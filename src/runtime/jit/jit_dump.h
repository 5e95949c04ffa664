// A jitdump file, read as it grows: what code was where, and from when. The format is described in
// tools/perf/Documentation/jitdump-specification.txt of Linux. Lines and unwind rules stay in the file
// until a sample needs them.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "base/file.h"
#include "profile/model.h"
#include "unwind/walker.h"

namespace locus::runtime {

class JitDump {
 public:
  // One function at one place. A move makes another.
  using CodeId = uint32_t;
  static constexpr CodeId kNoCode = UINT32_MAX;

  struct Found {
    CodeId code = kNoCode;
    uint64_t until = UINT64_MAX;  // when other code takes its place, as far as is known
    bool is_later = false;        // its record is from after the time that was asked for
  };

  // `clock_offset` is what the writer's time namespace has added to its times.
  explicit JitDump(UniqueFd file, int64_t clock_offset = 0)
      : file_(std::move(file)), clock_offset_(clock_offset) {}

  // Reads about `budget` more bytes at most. True if there were any.
  bool read_more(uint64_t budget);
  size_t code_count() const { return codes_.size(); }
  uint64_t newest_time() const { return newest_time_; }
  // What is wrong with the file if it grows no more, as the end of a sentence about it, or "".
  std::string problem() const;

  // The code that was put there last before `time`; else the first after it, since a runtime may
  // report code a moment after it has started to run.
  Found find(RuntimeAddress address, uint64_t time) const;
  profile::NamedFrame name(CodeId id, RuntimeAddress address);
  std::pair<RuntimeAddress, uint32_t> start_and_size(CodeId id) const {
    return {codes_[id].start, codes_[id].size};
  }
  // Declines if the code has no rule for the address.
  unwind::Step step(CodeId id, RuntimeAddress address, unwind::Cursor& cursor);

 private:
  // The body of a record in the file.
  struct Extent {
    uint64_t position = 0;
    uint32_t size = 0;
  };
  struct Code {
    RuntimeAddress start;
    uint32_t size = 0;
    uint32_t name_start = 0;
    uint32_t name_size = 0;
    Extent lines;
    Extent rules;
  };
  struct Line {
    uint32_t offset = 0;
    uint32_t line = 0;
    uint32_t file = 0;  // in Lines::files
  };
  struct Lines {
    std::vector<Line> rows;  // by offset
    std::string files;       // each ends with a NUL
  };
  // The bit width of the size, the start and the time. Within one width, the code that can hold an
  // address starts in a short range below it.
  using Key = std::tuple<uint32_t, uint64_t, uint64_t>;

  Bytes view(uint64_t position, size_t size);
  bool read_header();
  bool read_record();
  void take_load(ByteReader body, uint64_t time);
  void take_move(ByteReader body, uint64_t time);
  void add(const Code& code, uint64_t time);
  CodeId code_starting_at(RuntimeAddress start, uint64_t time) const;
  void make_room_for(Extent table);
  Lines read_lines(const Code& code);
  std::unique_ptr<unwind::UnwindTable> read_rules(const Code& code, const arch::Arch& arch);

  UniqueFd file_;
  int64_t clock_offset_;
  uint64_t file_size_ = 0;
  uint64_t position_ = 0;
  std::string window_;
  uint64_t window_position_ = 0;
  std::string damage_;  // why reading has stopped for good

  bool has_usable_times_ = true;
  bool is_from_v8_ = false;
  bool has_unbiased_lines_ = false;
  uint64_t newest_time_ = 0;
  // These come before the load record that they belong to.
  absl::flat_hash_map<uint64_t, Extent> waiting_lines_;
  Extent waiting_rules_;

  std::vector<Code> codes_;
  std::string names_;
  absl::btree_map<Key, CodeId> places_;
  uint64_t widths_ = 0;  // a bit for each that is in use
  absl::flat_hash_map<CodeId, Lines> lines_;
  absl::flat_hash_map<CodeId, std::unique_ptr<unwind::UnwindTable>> rules_;
  uint64_t cached_bytes_ = 0;  // in those two, roughly
};

}  // namespace locus::runtime
