#include "runtime/v8/compiled_code.h"

#include "base/clock.h"

namespace locus::runtime::v8 {
namespace {

constexpr size_t kMostCodes = 1 << 16;
constexpr uint64_t kKindMask = 15;
// As in V8's CodeKind.
constexpr uint64_t kBuiltinKind = 2;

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
  code.positions = decode_positions(as_bytes(table));
  const std::string calls = heap_.bytes(heap_.element(code.data, layout.data_inlined));
  for (ByteReader reader(as_bytes(calls)); reader.remaining() >= 2 * kWord;)
    code.inlined.push_back({{0, reader.u64()}, static_cast<int32_t>(reader.u64())});
}

FunctionPtr CompiledCodes::inlined_function(CompiledCode& code, CompiledCode::InlinedCall& call) {
  constexpr Tagged kWeak = 2;
  if (call.literal < 0) return code.function;
  if (!call.function) {
    const Tagged literals = heap_.element(code.data, heap_.layout().data_literals);
    call.function = functions_.read(heap_.element(literals, static_cast<uint64_t>(call.literal)) & ~kWeak);
  }
  return call.function;
}

CompiledCode* CompiledCodes::find(uint64_t address, uint64_t time) {
  if (const auto known = by_end_.upper_bound(address);
      known != by_end_.end() && known->second.instructions.contains(address)) {
    CompiledCode& code = known->second;
    // So each is read once for a whole batch of samples.
    if (code.checked_at >= time) return &code;
    code.checked_at = now_ns();
    const std::optional<CompiledCode> now = read_head(code.holder);
    // If its process has gone, nothing has taken its place.
    if (now ? now->object == code.object && now->data == code.data &&
                  now->instructions.size == code.instructions.size
            : heap_.memory().last_error() == ESRCH)
      return &code;
    by_end_.erase(known);
  }
  if (const auto missed = missed_at_.find(address);
      missed != missed_at_.end() && time < missed->second + kSecond / 10)
    return nullptr;
  if (by_end_.size() + missed_at_.size() >= kMostCodes) {
    by_end_.clear();
    missed_at_.clear();
  }
  std::optional<CompiledCode> code = search_below(address);
  if (!code) {
    missed_at_[address] = time;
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
