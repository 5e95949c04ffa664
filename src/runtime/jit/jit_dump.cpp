#include "runtime/jit/jit_dump.h"

#include <sys/stat.h>

#include <algorithm>

#include "base/text.h"

namespace locus::runtime {
namespace {

constexpr uint32_t kDumpMagic = 0x4a695444;
constexpr uint32_t kDumpHeaderSize = 40;
constexpr uint32_t kRecordHeaderSize = 16;
constexpr uint32_t kLoadFieldsSize = 40;
constexpr uint64_t kCpuTimestampsFlag = 1;
// What V8 puts in the header's padding.
constexpr uint32_t kV8Mark = 0xdeadbeef;
// V8 and LLVM move their line addresses by the ELF header that `perf inject` would put before the code.
constexpr uint64_t kLineBias = 0x40;

enum RecordKind : uint32_t { kLoad = 0, kMove = 1, kLines = 2, kRules = 4 };

constexpr size_t kWindowSize = size_t{64} << 10U;
constexpr uint32_t kMaxNameSize = 16U << 10U;
constexpr uint32_t kMaxTableSize = 4U << 20U;
constexpr uint64_t kMaxDumpSize = uint64_t{2} << 30U;
constexpr size_t kMaxCodes = size_t{1} << 21U;
constexpr size_t kMaxNameBytes = size_t{128} << 20U;
constexpr size_t kMaxWaitingLines = 4096;
constexpr uint64_t kTableCacheBytes = uint64_t{32} << 20U;

// Some versions of V8 write stray memory in place of a script's name.
bool is_plain_text(std::string_view text) { return printable(text) == text; }

// As in "JS:^name". The lines of such code are by its bytecode's offsets, not by its own.
bool is_v8_baseline(std::string_view name) { return name.substr(name.find(':') + 1).starts_with('^'); }

}  // namespace

// Shorter than `size` at the end of the file. Valid until the next call.
Bytes JitDump::view(uint64_t position, size_t size) {
  if (position < window_position_ || position + size > window_position_ + window_.size()) {
    window_.resize(std::max(size, kWindowSize));
    window_.resize(read_at(file_.get(), position, window_.data(), window_.size()).value_or(0));
    window_position_ = position;
  }
  return as_bytes(std::string_view(window_).substr(static_cast<size_t>(position - window_position_), size));
}

bool JitDump::read_more(uint64_t budget) {
  struct stat status {};
  if (!damage_.empty() || fstat(file_.get(), &status) != 0) return false;
  file_size_ = static_cast<uint64_t>(status.st_size);
  if (position_ == 0 && !read_header()) return false;
  const uint64_t start = position_;
  while (position_ - start < budget && read_record()) {
    if (position_ > kMaxDumpSize || codes_.size() >= kMaxCodes || names_.size() > kMaxNameBytes) {
      damage_ = fmt::format("it is too large, and only its first {} were read", format_size(position_));
      break;
    }
  }
  return position_ != start;
}

bool JitDump::read_header() {
  ByteReader in(view(0, kDumpHeaderSize));
  const uint32_t magic = in.u32();
  in.u32();  // version: 1 and 2 do not differ
  const uint32_t size = in.u32();
  in.u32();  // machine
  const uint32_t padding = in.u32();
  in.skip(12);  // PID and time
  const uint64_t flags = in.u64();
  if (!in.ok()) return false;
  if (magic != kDumpMagic || size < kDumpHeaderSize) {
    damage_ = "it does not start with a jitdump header";
    return false;
  }
  has_usable_times_ = (flags & kCpuTimestampsFlag) == 0;
  is_from_v8_ = padding == kV8Mark;
  position_ = size;
  return true;
}

bool JitDump::read_record() {
  if (position_ + kRecordHeaderSize > file_size_) return false;
  ByteReader header(view(position_, kRecordHeaderSize));
  const uint32_t kind = header.u32();
  const uint32_t size = header.u32();
  const uint64_t time =
      has_usable_times_ ? header.u64() - static_cast<uint64_t>(clock_offset_) : codes_.size();
  if (size < kRecordHeaderSize) {
    damage_ = fmt::format("it is damaged at byte {}, and was read up to there", position_);
    return false;
  }
  if (position_ + size > file_size_) return false;
  const Extent body{position_ + kRecordHeaderSize, size - kRecordHeaderSize};
  ByteReader fields(view(body.position, std::min(body.size, kLoadFieldsSize + kMaxNameSize)));
  if (kind == kLoad) take_load(fields, time);
  if (kind == kMove) take_move(fields, time);
  if (kind == kRules) waiting_rules_ = body;
  if (kind == kLines) {
    if (waiting_lines_.size() >= kMaxWaitingLines) waiting_lines_.clear();
    const uint64_t start = fields.u64();
    waiting_lines_[start] = body;
    if (fields.u64() != 0 && fields.u64() - start < kLineBias) has_unbiased_lines_ = true;
  }
  position_ += size;
  return true;
}

void JitDump::take_load(ByteReader body, uint64_t time) {
  Code code;
  code.rules = std::exchange(waiting_rules_, {});
  body.skip(16);  // PID, TID and a second address
  code.start = RuntimeAddress(body.u64());
  const uint64_t size = body.u64();
  body.u64();  // index
  if (const auto lines = waiting_lines_.extract(code.start.value)) code.lines = lines.mapped();
  std::string_view name = as_text(body.rest());
  name = name.substr(0, name.find('\0'));
  if (!body.ok() || size == 0 || size > UINT32_MAX) return;
  code.size = static_cast<uint32_t>(size);
  code.name_start = static_cast<uint32_t>(names_.size());
  code.name_size = static_cast<uint32_t>(name.size());
  names_ += name;
  add(code, time);
}

void JitDump::take_move(ByteReader body, uint64_t time) {
  body.skip(16);  // PID, TID and a second address
  const RuntimeAddress from(body.u64());
  const RuntimeAddress to(body.u64());
  const CodeId moved = code_starting_at(from, time);
  if (!body.ok() || moved == kNoCode) return;
  Code code = codes_[moved];
  code.start = to;
  add(code, time);
}

// The last by `time`. A file can be nothing but moves, so this does not search as find() does.
JitDump::CodeId JitDump::code_starting_at(RuntimeAddress start, uint64_t time) const {
  std::optional<std::pair<uint64_t, CodeId>> last;
  for (uint64_t widths = widths_; widths != 0; widths &= widths - 1) {
    const auto width = static_cast<uint32_t>(std::countr_zero(widths));
    auto place = places_.upper_bound({width, start.value, time});
    if (place == places_.begin() || (--place)->first < Key{width, start.value, 0}) continue;
    last = std::max(last, std::optional(std::pair(std::get<2>(place->first), place->second)));
  }
  return last ? last->second : kNoCode;
}

void JitDump::add(const Code& code, uint64_t time) {
  const auto width = static_cast<uint32_t>(std::bit_width(code.size));
  widths_ |= uint64_t{1} << width;
  places_[{width, code.start.value, time}] = static_cast<CodeId>(codes_.size());
  codes_.push_back(code);
  newest_time_ = std::max(newest_time_, time);
}

JitDump::Found JitDump::find(RuntimeAddress address, uint64_t time) const {
  // Enough for any real history of one address; it bounds the work on a made-up one.
  constexpr int kMaxCandidates = 1024;
  using Dated = std::pair<uint64_t, CodeId>;
  std::optional<Dated> before;
  std::optional<Dated> after;
  const auto holds = [&](CodeId id) { return address - codes_[id].start < codes_[id].size; };
  int misses_left = 64 * kMaxCandidates;
  for (uint64_t widths = widths_; widths != 0; widths &= widths - 1) {
    const auto width = static_cast<uint32_t>(std::countr_zero(widths));
    const uint64_t lowest = address.value - std::min(address.value, uint64_t{1} << width);
    auto end = places_.upper_bound({width, address.value, UINT64_MAX});
    // Each turn takes the history of one start, from the address down.
    for (int turn = 0; turn < kMaxCandidates && end != places_.begin(); ++turn) {
      const auto [its_width, start, unused] = std::prev(end)->first;
      if (its_width != width || start < lowest) break;
      const auto begin = places_.lower_bound({width, start, 0});
      const auto split = places_.upper_bound({width, start, time});
      const auto is_holder = [&](const auto& place) { return holds(place.second) || --misses_left < 0; };
      const auto earlier =
          std::find_if(std::reverse_iterator(split), std::reverse_iterator(begin), is_holder);
      if (earlier.base() != begin) {
        before = std::max(before, std::optional(Dated{std::get<2>(earlier->first), earlier->second}));
      }
      if (const auto later = std::find_if(split, end, is_holder); later != end) {
        const Dated dated{std::get<2>(later->first), later->second};
        after = std::min(after.value_or(dated), dated);
      }
      if (misses_left < 0) return {};
      end = begin;
    }
  }
  if (!before && !after) return {};
  return {before ? before->second : after->second, after ? after->first : UINT64_MAX, !before};
}

// All or nothing: one entry that makes no sense discredits the others.
JitDump::Lines JitDump::read_lines(const Code& code) {
  if (code.lines.size == 0 || code.lines.size > kMaxTableSize) return {};
  if (is_from_v8_ && is_v8_baseline(std::string_view(names_).substr(code.name_start, code.name_size)))
    return {};
  ByteReader in(view(code.lines.position, code.lines.size));
  uint64_t start = in.u64();
  // LLVM does not mark its files, but always gives a line for a function's first instruction.
  ByteReader first = in;
  first.u64();
  if (is_from_v8_ || (!has_unbiased_lines_ && first.u64() - start == kLineBias)) start += kLineBias;
  Lines lines;
  for (uint64_t count = in.u64(); count > 0; --count) {
    const uint64_t offset = in.u64() - start;
    const uint32_t line = in.u32();
    in.u32();  // column
    const std::string_view file = in.c_string();
    const bool is_as_before = file == "\xff" && !lines.rows.empty();
    if (!in.ok() || offset > code.size || file.size() > kMaxNameSize) return {};
    if (!is_as_before && !is_plain_text(file)) return {};
    lines.rows.push_back({static_cast<uint32_t>(offset), line,
                          is_as_before ? lines.rows.back().file : static_cast<uint32_t>(lines.files.size())});
    if (!is_as_before) lines.files.append(file).push_back('\0');
  }
  std::stable_sort(lines.rows.begin(), lines.rows.end(),
                   [](const Line& a, const Line& b) { return a.offset < b.offset; });
  return lines;
}

// Each move of a function has its own copy of the tables, so the file's size does not bound them.
void JitDump::make_room_for(Extent table) {
  constexpr uint64_t kOverhead = 256;
  const uint64_t size = kOverhead + std::min(table.size, kMaxTableSize);
  cached_bytes_ += size;
  if (cached_bytes_ <= kTableCacheBytes) return;
  lines_.clear();
  rules_.clear();
  cached_bytes_ = size;
}

profile::NamedFrame JitDump::name(CodeId id, RuntimeAddress address) {
  const Code& code = codes_[id];
  profile::NamedFrame frame{names_.substr(code.name_start, code.name_size)};
  if (!lines_.contains(id)) make_room_for(code.lines);
  const auto [entry, is_new] = lines_.try_emplace(id);
  if (is_new) entry->second = read_lines(code);
  const std::vector<Line>& lines = entry->second.rows;
  const auto next = std::upper_bound(lines.begin(), lines.end(), address - code.start,
                                     [](uint64_t offset, const Line& line) { return offset < line.offset; });
  if (next != lines.begin()) {
    frame.file = entry->second.files.c_str() + std::prev(next)->file;
    frame.line = std::prev(next)->line;
  }
  return frame;
}

// The table's VMAs count from the code's start. The .eh_frame is written as if it followed the code.
std::unique_ptr<unwind::UnwindTable> JitDump::read_rules(const Code& code, const arch::Arch& arch) {
  constexpr uint8_t kHeaderVersion = 1;
  if (code.rules.size == 0 || code.rules.size > kMaxTableSize) return nullptr;
  ByteReader in(view(code.rules.position, code.rules.size));
  const uint64_t size = in.u64();
  const uint64_t header_size = in.u64();
  in.u64();  // how much of it the process has mapped
  const std::string_view data = as_text(in.bytes(size));
  if (data.size() <= header_size) return nullptr;
  // The specification puts the .eh_frame_hdr first; perf, V8 and Python put it last. An .eh_frame starts
  // with a length, which is never odd.
  const auto skipped = static_cast<size_t>(data.front() == kHeaderVersion ? header_size : 0);
  const std::string_view eh_frame = data.substr(skipped, static_cast<size_t>(size - header_size));
  return std::make_unique<unwind::UnwindTable>(arch, std::string(eh_frame), Vma((code.size + 7ULL) & ~7ULL));
}

unwind::Step JitDump::step(CodeId id, RuntimeAddress address, unwind::Cursor& cursor) {
  if (!rules_.contains(id)) make_room_for(codes_[id].rules);
  const auto [entry, is_new] = rules_.try_emplace(id);
  if (is_new) entry->second = read_rules(codes_[id], cursor.arch);
  if (!entry->second) return {};
  return unwind::step_by_table(*entry->second, Vma(address - codes_[id].start), cursor);
}

std::string JitDump::problem() const {
  if (!damage_.empty()) return damage_;
  if (file_size_ == 0) return "it is empty: the runtime has not flushed it";
  if (position_ != file_size_) return "it is cut short: the runtime has not flushed its last records";
  if (!has_usable_times_) return "its times are CPU cycles, so the last code at each address gave the name";
  return {};
}

}  // namespace locus::runtime
