#include "runtime/v8/compiled_code.h"

#include "base/clock.h"

namespace locus::runtime::v8 {
namespace {

constexpr size_t kMostCodes = 1 << 16;
constexpr uint64_t kKindMask = 15;
// As in V8's CodeKind.
constexpr uint64_t kBuiltinKind = 2;
// The data of optimised code ends with a list of its exits, which starts this far past the inlined calls.
constexpr uint64_t kExitsAfterInlined = 4;
enum : uint64_t { kExitTranslation = 1, kExitOffset = 2, kExitSize = 3 };

}  // namespace

// Up to V8 10 the instructions follow the Code object. Later they follow an object that points to it.
std::optional<CompiledCode> CompiledCodes::read_head(Tagged holder) {
  const Layout& layout = heap_.layout();
  const bool has_streams = layout.stream_type != 0;
  CompiledCode code{holder, has_streams ? heap_.field(holder, kWord) : holder};
  std::array<uint8_t, 128> head{};
  if (!is_object(code.object) || !heap_.memory().read({code.object - 1, 8 * kWord}, head.data()))
    return std::nullopt;
  const auto word_at = [&](uint16_t offset) { return ByteReader(Bytes(head).subspan(offset % 120)).u64(); };
  if (heap_.type_in(word_at(0)) != layout.code_type) return std::nullopt;
  code.data = word_at(layout.code_data);
  code.instructions = {has_streams ? word_at(layout.code_start) : holder - 1 + layout.code_start,
                       static_cast<uint32_t>(word_at(layout.code_size))};
  constexpr uint64_t kLargestHeader = 256;
  return code.instructions.start - holder < kLargestHeader ? std::optional(code) : std::nullopt;
}

// Nothing lists them. But no map lies among a live object's instructions, so the nearest below is its own.
std::optional<CompiledCode> CompiledCodes::search_below(uint64_t address) {
  constexpr uint64_t kStep = 4096;
  constexpr uint64_t kFurthest = 512 << 10;
  constexpr uint64_t kAlignment = 2 * kWord;
  const uint16_t type =
      heap_.layout().stream_type != 0 ? heap_.layout().stream_type : heap_.layout().code_type;
  std::array<Tagged, kStep / kWord> words{};
  for (uint64_t page = address - address % kStep; address - page < kFurthest; page -= kStep) {
    if (!heap_.memory().read({page, kStep}, words.data())) break;
    for (uint64_t end = std::min(kStep, address - page + kAlignment) / kAlignment * kAlignment; end > 0;
         end -= kAlignment) {
      if (heap_.type_in(words[static_cast<size_t>((end - kAlignment) / kWord)]) != type) continue;
      std::optional<CompiledCode> code = read_head(page + end - kAlignment + 1);
      if (code) return code->instructions.contains(address) ? code : std::nullopt;
    }
  }
  return std::nullopt;
}

// The table has the length of the prologue, and then that of each bytecode's instructions.
void CompiledCodes::read_baseline_table(CompiledCode& code, Bytes table) {
  constexpr uint8_t kPrefixes = 4;  // for operands of 2 and 4 bytes, and the same for a debugger
  const Bytes sizes = as_bytes(heap_.layout().bytecode_sizes);
  const size_t count = sizes.size() / 3;
  const std::string content = heap_.bytes(code.bytecode, heap_.layout().bytecode_data);
  const Bytes bytecodes = as_bytes(content);
  ByteReader lengths(table);
  auto end = static_cast<uint32_t>(lengths.uleb128());
  for (size_t offset = 0; offset + 1 <= bytecodes.size() && !lengths.at_end() && lengths.ok();) {
    end += static_cast<uint32_t>(lengths.uleb128());
    code.bytecode_ends.emplace_back(end, offset);
    const size_t scale = bytecodes[offset] < kPrefixes ? 1U + bytecodes[offset++] % 2U : 0;
    if (offset == bytecodes.size() || bytecodes[offset] >= count) break;
    offset += std::max<size_t>(1, sizes[scale * count + bytecodes[offset]]);
  }
  if (count == 0) code.bytecode_ends.clear();
}

void CompiledCodes::read_safepoints(CompiledCode& code, bool is_maglev) {
  const Layout& layout = heap_.layout();
  // From V8 13 on, the table starts with the size of the frame.
  const size_t skipped = layout.major >= 13 ? 4 : 0;
  const uint64_t size = static_cast<uint32_t>(heap_.field(code.object, layout.code_size + 4U));
  if (size <= skipped) return;
  const std::string table =
      heap_.memory().bytes({code.instructions.end() + skipped, size - skipped}).value_or("");
  code.calls = read_calls(as_bytes(table), is_maglev ? 16 - skipped : 8, is_maglev ? 1 : 0);
  std::ranges::sort(code.calls, {}, &DeoptPoint::detour);
}

uint32_t CompiledCode::offset_of(uint64_t address, bool is_call) const {
  const auto offset = static_cast<uint32_t>(address - instructions.start);
  const auto call = std::ranges::lower_bound(calls, offset + 1, {}, &DeoptPoint::detour);
  return is_call && call != calls.end() && call->detour == offset + 1 ? call->offset - 1 : offset;
}

void CompiledCodes::read_deopt_points(CompiledCode& code) {
  const Layout& layout = heap_.layout();
  const uint64_t first = layout.data_inlined + kExitsAfterInlined;
  const auto length = static_cast<uint32_t>(small_integer(heap_.field(code.data, kWord)));
  if (layout.operand_counts.empty() || length <= first) return;
  Memory& memory = heap_.memory();
  const std::string list =
      memory.bytes({code.data - 1 + (2 + first) * kWord, (length - first) * kWord}).value_or("");
  std::vector<uint32_t> exits;
  for (size_t at = kExitOffset * kWord; at < list.size(); at += kExitSize * kWord)
    exits.push_back(static_cast<uint32_t>(small_integer(ByteReader(as_bytes(list).subspan(at)).u64())));
  add_checks(as_bytes(memory.bytes(code.instructions).value_or("")), exits, code.deopt_points);
  code.deopt_points.insert(code.deopt_points.end(), code.calls.begin(), code.calls.end());
  std::ranges::sort(code.deopt_points, {}, &DeoptPoint::offset);
}

void CompiledCodes::read_tables(CompiledCode& code) {
  const Layout& layout = heap_.layout();
  const uint64_t kind = heap_.field(code.object, layout.code_flags) & kKindMask;
  code.is_builtin = kind == kBuiltinKind;
  if (kind < layout.baseline_kind) return;
  const std::string table = heap_.bytes(heap_.field(code.object, layout.code_positions));
  if (kind == layout.baseline_kind) {
    code.bytecode = functions_.bytecode_in(code.data);
    return read_baseline_table(code, as_bytes(table));
  }
  Tagged shared = heap_.element(code.data, layout.data_shared);
  if (heap_.is(shared, layout.shared_wrapper_type)) shared = heap_.field(shared, kWord);
  code.function = functions_.read(shared);
  code.positions = decode_positions(as_bytes(table), layout);
  const bool is_maglev = kind == layout.baseline_kind + 1 && layout.major >= 12;
  read_safepoints(code, is_maglev);
  if (is_maglev && code.positions.empty()) return read_deopt_points(code);
  const std::string calls = heap_.bytes(heap_.element(code.data, layout.data_inlined));
  for (ByteReader reader(as_bytes(calls)); reader.remaining() >= 2 * kWord;)
    code.inlined.push_back({{0, reader.u64()}, static_cast<int32_t>(reader.u64())});
}

FunctionPtr CompiledCodes::literal_function(const CompiledCode& code, uint64_t literal) {
  constexpr Tagged kWeak = 2;
  return functions_.read(heap_.element(heap_.element(code.data, heap_.layout().data_literals), literal) &
                         ~kWeak);
}

FunctionPtr CompiledCodes::inlined_function(CompiledCode& code, CompiledCode::InlinedCall& call) {
  if (call.literal < 0) return code.function;
  if (!call.function) call.function = literal_function(code, static_cast<uint64_t>(call.literal));
  return call.function;
}

std::span<const CompiledCode::InlinedFrame> CompiledCodes::frames_near(CompiledCode& code, uint32_t offset) {
  if (code.deopt_points.empty()) return {};
  const uint32_t exit = nearest(code.deopt_points, offset).exit;
  const auto [entry, is_new] = code.frames_by_exit.try_emplace(exit);
  if (!is_new) return entry->second;
  const Layout& layout = heap_.layout();
  const Tagged start = heap_.element(
      code.data, layout.data_inlined + kExitsAfterInlined + exit * kExitSize + kExitTranslation);
  const std::string translations = heap_.bytes(heap_.element(code.data, 0));
  const std::vector<DeoptFrame> frames = decode_frames(
      as_bytes(translations), static_cast<uint32_t>(small_integer(start)), as_bytes(layout.operand_counts));
  if (frames.size() > kDeepestInlining) return {};
  for (const DeoptFrame& frame : frames)
    entry->second.push_back({literal_function(code, frame.literal), frame.bytecode_offset});
  return entry->second;
}

bool CompiledCodes::is_still_there(const CompiledCode& code) {
  const std::optional<CompiledCode> now = read_head(code.holder);
  if (!now) return heap_.memory().last_error() == ESRCH;
  return now->object == code.object && now->data == code.data &&
         now->instructions.size == code.instructions.size;
}

CompiledCode* CompiledCodes::find(uint64_t address, uint64_t time) {
  const auto next = by_end_.upper_bound(address);
  CompiledCode* known =
      next != by_end_.end() && next->second.instructions.contains(address) ? &next->second : nullptr;
  // So each is read once for a whole batch of samples.
  if (known != nullptr && known->checked_at >= time) return known;
  if (known != nullptr && is_still_there(*known)) {
    known->checked_at = now_ns();
    return known;
  }
  const auto missed = missed_at_.find(address);
  const bool has_just_missed = missed != missed_at_.end() && time < missed->second + kRecent;
  std::optional<CompiledCode> code = has_just_missed ? std::nullopt : search_below(address);
  // It may have been freed since the sample, as all is when a process ends. Nothing has taken its place.
  if (!code && known != nullptr && time < known->checked_at + kRecent) return known;
  if (by_end_.size() + missed_at_.size() >= kMostCodes) {
    by_end_.clear();
    missed_at_.clear();
  }
  if (!code) {
    if (!has_just_missed) missed_at_[address] = time;
    return nullptr;
  }
  code->checked_at = now_ns();
  read_tables(*code);
  const Range place = code->instructions;
  for (auto old = by_end_.upper_bound(place.start);
       old != by_end_.end() && old->second.instructions.start < place.end();)
    old = by_end_.erase(old);
  return &(by_end_[place.end()] = std::move(*code));
}

}  // namespace locus::runtime::v8
