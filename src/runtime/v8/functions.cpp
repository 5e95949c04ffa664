#include "runtime/v8/functions.h"

#include <algorithm>

#include "runtime/chain_script_reader.h"

namespace locus::runtime::v8 {
namespace {

constexpr uint64_t kScriptSource = 8;
constexpr uint64_t kScriptName = 16;
constexpr uint64_t kScriptLineOffset = 24;
constexpr uint64_t kScriptId = 64;
constexpr size_t kLongestSource = 32 << 20;
constexpr size_t kMostScripts = 1 << 14;

int64_t read_zigzag(ByteReader& reader) {
  const uint64_t value = reader.uleb128();
  return static_cast<int64_t>(value >> 1U ^ (0 - value % 2));
}

struct Declared {
  Tagged name = 0;
  Tagged inferred_name = 0;
  uint32_t start = 0;
};

// A ScopeInfo has flags, then two counts, then parts that are there or not by those flags.
Declared read_scope(Heap& heap, Tagged scope) {
  constexpr uint64_t kMostListedLocals = 75;
  const bool has_plain_flags = heap.layout().scope_first_variable > 3;
  const auto slot = [&](uint64_t index) { return heap.field(scope, (1 + index) * kWord); };
  const uint64_t flags = has_plain_flags ? slot(0) : slot(0) >> 32U;
  const bool has_class_variable = (flags >> 10U & 1U) != 0;
  const bool has_name = (flags >> 12U & 3U) != 0;
  const bool has_inferred_name = (flags >> 14U & 1U) != 0;
  const uint64_t locals = slot(2) >> 32U;
  uint64_t index = heap.layout().scope_first_variable + locals + (locals < kMostListedLocals ? locals : 1) +
                   has_class_variable;
  Declared declared;
  if (!has_name) return declared;
  declared.name = slot(index);
  index += 2;
  if (has_inferred_name) declared.inferred_name = slot(index++);
  declared.start = static_cast<uint32_t>(slot(has_plain_flags ? 3 : index) >> 32U);
  return declared;
}

}  // namespace

std::vector<Position> decode_positions(Bytes table, const Layout& layout) {
  std::vector<Position> positions;
  Position position;
  int64_t offset = -1;  // stands for the function's entry
  for (ByteReader reader(table); !reader.at_end() && reader.ok();) {
    // The low bits say whether it is a statement, and from V8 14 on whether a debugger can stop there.
    offset += static_cast<uint32_t>(reader.uleb128() >> (layout.major >= 14 ? 2U : 1U));
    position.offset = static_cast<uint32_t>(std::max<int64_t>(offset, 0));
    position.packed += static_cast<uint64_t>(read_zigzag(reader));
    positions.push_back(position);
  }
  return positions;
}

Position position_at(std::span<const Position> positions, uint32_t offset) {
  const auto next = std::ranges::upper_bound(positions, offset, {}, &Position::offset);
  return next == positions.begin() ? Position() : *std::prev(next);
}

uint32_t Function::line_at(uint32_t position) const {
  const auto lines = static_cast<uint32_t>(std::ranges::upper_bound(script->line_starts, position) -
                                           script->line_starts.begin());
  return lines == 0 ? 0 : script->first_line + lines - 1;
}

uint32_t Bytecode::line_at(std::optional<uint32_t> offset) const {
  const int64_t position = offset ? position_at(positions, *offset).in_source() : -1;
  return position < 0 ? function->named.first_line : function->line_at(static_cast<uint32_t>(position));
}

std::shared_ptr<const Script> Functions::read_script(Tagged script) {
  if (!heap_.is(script, heap_.layout().script_type)) return nullptr;
  if (scripts_.size() == kMostScripts) scripts_.clear();
  std::shared_ptr<const Script>& known = scripts_[{script, heap_.field(script, kScriptId)}];
  if (known && !known->line_starts.empty()) return known;
  Script read{heap_.text(heap_.field(script, kScriptName), kLongestScriptPath).value_or(""),
              static_cast<uint32_t>(heap_.field(script, kScriptLineOffset) >> 32U) + 1};
  if (constexpr std::string_view kScheme = "file://"; read.path.starts_with(kScheme))
    read.path.erase(0, kScheme.size());
  if (read.path.empty()) read.path = "<anonymous>";
  // V8 counts lines only when it needs them.
  if (const auto source = heap_.string(heap_.field(script, kScriptSource), kLongestSource)) {
    read.line_starts.push_back(0);
    for (uint32_t at = 0; at < source->size(); ++at) {
      const char16_t unit = (*source)[at];
      if (unit > '\r' && unit < 0x2028) continue;
      if (unit == '\n' || (unit == '\r' && (*source)[at + 1] != '\n') || unit == 0x2028 || unit == 0x2029)
        read.line_starts.push_back(at + 1);
    }
  }
  return known = std::make_shared<Script>(std::move(read));
}

FunctionPtr Functions::read(Tagged shared) {
  const Layout& layout = heap_.layout();
  if (!heap_.is(shared, layout.shared_type)) return nullptr;
  Tagged script = heap_.field(shared, layout.shared_script);
  // Up to V8 11, debugging or coverage puts a DebugInfo there, which has the script.
  constexpr uint64_t kScriptInDebugInfo = 24;
  if (layout.major <= 11 && !heap_.is(script, layout.script_type))
    script = heap_.field(script, kScriptInDebugInfo);
  Function function{.shared = shared, .script = read_script(script)};
  if (!function.script) return nullptr;
  const Tagged name_or_scope = heap_.field(shared, layout.shared_name);
  const Declared declared =
      heap_.is(name_or_scope, layout.scope_type) ? read_scope(heap_, name_or_scope) : Declared{name_or_scope};
  std::string name = heap_.text(declared.name, kLongestScriptName).value_or("");
  if (name.empty()) name = heap_.text(declared.inferred_name, kLongestScriptName).value_or("");
  function.named = {name.empty() ? "<anonymous>" : std::move(name), function.script->path,
                    function.line_at(declared.start)};
  return std::make_shared<Function>(std::move(function));
}

Tagged Functions::bytecode_in(Tagged data, std::optional<uint16_t> type) {
  const Layout& layout = heap_.layout();
  // A type that the layout lacks is 0, which is also a string's.
  if (type != 0 && type == layout.interpreter_data_type)
    type = heap_.type_of(data = heap_.field(data, kWord));
  return type != 0 && type == layout.bytecode_type ? data : 0;
}

Tagged Functions::bytecode_of(Tagged shared) {
  const Tagged data = heap_.field(shared, kWord);
  const std::optional<uint16_t> type = heap_.type_of(data);
  return type != 0 && type == heap_.layout().code_type
             ? bytecode_in(heap_.field(data, heap_.layout().code_data))
             : bytecode_in(data, type);
}

}  // namespace locus::runtime::v8
