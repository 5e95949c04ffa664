// For tests: the memory of a tiny JVM, with its own tables, code cache and classes.
#pragma once

#include <algorithm>

#include "runtime/hotspot/jvm_reader.h"

namespace locus::runtime::hotspot {

class JvmImage : public Memory {
 public:
  static constexpr uint64_t kBase = 0x100000;
  static constexpr uint64_t kFrameSize = 32;
  static constexpr uint64_t kCodeOffset = 256;
  static constexpr uint64_t kDeoptHandler = 120;  // from the code's start

  // Each is a type's name and then its fields, all of one word. "=" marks a static, and "-" a gap.
  using Types = std::vector<std::vector<std::string>>;
  using Values = std::initializer_list<std::pair<const char*, uint64_t>>;

  // `without` names a field that its tables leave out, and `more` has types to add to them.
  explicit JvmImage(std::string_view without = "", const Types& more = {}) {
    describe_types(without, more);
    heap_ = allocate(kHeapSize);
    const uint64_t heap = object({{"CodeHeap::_log2_segment_size", 9},
                                  {"CodeHeap::_memory", heap_},
                                  {"CodeHeap::_segmap", allocate(16)}});
    put(heap + offset("CodeHeap::_memory") + offset("VirtualSpace::_high_boundary"), heap_ + kHeapSize);
    put(offset("CodeCache::_heaps"),
        object({{"GrowableArrayBase::_len", 1}, {"GrowableArray<int>::_data", words({heap})}}));
    put(offset("Abstract_VM_Version::_s_vm_release"), text("17.0.1+12"));
    put(offset("AbstractInterpreter::_code"), allocate(64));
    interpreter = blob(0, "Interpreter") + kCodeOffset;
    call_stub = blob(1, "StubRoutines (1)") + kCodeOffset;
    put(offset("StubRoutines::_call_stub_return_address"), call_stub);
  }

  bool gather(std::span<const Range> ranges, void* out) override {
    for (const Range& range : ranges) {
      if (range.start - kBase > bytes.size() || range.size > bytes.size() - (range.start - kBase))
        return false;
      out = std::copy_n(bytes.data() + (range.start - kBase), range.size, static_cast<char*>(out));
    }
    return true;
  }

  Result<std::unique_ptr<JvmReader>> open(arch::ArchId id, KernelThreadFinder find_thread = nullptr) {
    const SymbolFinder find = [this](std::string_view name) {
      const auto found = symbols_.find(std::string(name));
      return found == symbols_.end() ? std::nullopt : std::optional(found->second);
    };
    return JvmReader::open(*this, {&arch::descriptor(id), {}, find}, std::move(find_thread),
                           [](const std::string&) {});
  }

  // Bytecodes 0 to 3 are on line 10, and the rest on line 12. Returns the Method.
  uint64_t method(std::string_view klass, std::string_view name) {
    const uint64_t pool = words({object({{"Klass::_name", symbol(klass)}}), symbol(name)});
    const uint64_t body = object({{"ConstMethod::_constants", pool},
                                  {"ConstMethod::_constMethod_size", 18},
                                  {"ConstMethod::_flags", 1},
                                  {"ConstMethod::_code_size", 8}});
    write(allocate(16) + 8, {"\xff\x00\x14\x22", 4});
    return object({{"Method::_constMethod", body}});
  }

  uint64_t bytecode_of(uint64_t method) {
    return pointer(method + offset("Method::_constMethod")) + kObjectSize;
  }

  // Compiles `outer`, with `inner` inlined at its bytecode 5 up to offset 64. Returns the code's start.
  uint64_t compile(uint64_t outer, uint64_t inner, uint64_t compile_id, std::string_view code) {
    const uint64_t start = blob(2, "nmethod");
    const uint64_t entry = start + kCodeOffset;
    set(start, {{"CodeBlob::_frame_size", kFrameSize / kWord},
                {"CodeBlob::_frame_complete_offset", 12},
                {"nmethod::_method", outer},
                {"nmethod::_compile_id", compile_id},
                {"nmethod::_entry_bci", ~0ULL},
                {"nmethod::_verified_entry_point", entry},
                {"nmethod::_stub_offset", kCodeOffset + 112},
                {"nmethod::_deoptimize_offset", kCodeOffset + kDeoptHandler},
                {"nmethod::_metadata_offset", 384},
                {"nmethod::_scopes_data_offset", 400},
                {"nmethod::_scopes_pcs_offset", 416},
                {"nmethod::_dependencies_offset", 432}});
    write(entry, code);
    put(start + 384, outer);
    put(start + 392, inner);
    write(start + 400, {"\xff\x00\x01\x06\x01\x02\x01", 7});
    put(start + 416, 64);
    put(start + 424, 4);
    return entry;
  }

  // Of a field, or for a static its address.
  uint64_t offset(const std::string& field) const { return offsets_.at(field); }
  void put(uint64_t address, uint64_t value) { std::memcpy(&bytes[address - kBase], &value, kWord); }
  uint64_t allocate(uint64_t size) { return kBase + std::exchange(used, (used + size + 7) / 8 * 8); }
  void write(uint64_t address, std::string_view data) { bytes.replace(address - kBase, data.size(), data); }
  void set(uint64_t address, Values values) {
    for (const auto& [field, value] : values) put(address + offset(field), value);
  }
  uint64_t object(Values values) {
    const uint64_t address = allocate(kObjectSize);
    set(address, values);
    return address;
  }
  uint64_t words(const std::vector<uint64_t>& values) {
    const uint64_t address = allocate(values.size() * kWord);
    for (size_t i = 0; i < values.size(); ++i) put(address + i * kWord, values[i]);
    return address;
  }
  uint64_t text(std::string_view content) {
    const uint64_t address = allocate(content.size() + 1);
    write(address, content);
    return address;
  }
  uint64_t symbol(std::string_view content) {
    const uint64_t address = words({content.size()});
    text(content);
    return address;
  }

  std::string bytes = std::string(65536, '\0');
  uint64_t used = 0;
  uint64_t interpreter = 0;
  uint64_t call_stub = 0;

 private:
  static constexpr uint64_t kObjectSize = 128;
  static constexpr uint64_t kHeapSize = 2048;

  uint64_t blob(uint64_t segment, std::string_view name) {
    const uint64_t start = heap_ + segment * 512 + kWord;
    put(start - kWord, 1);
    set(start,
        {{"CodeBlob::_name", text(name)}, {"CodeBlob::_size", 500}, {"CodeBlob::_code_offset", kCodeOffset}});
    return start;
  }

  void export_table(const std::string& table, const std::string& row, const std::vector<std::string>& columns,
                    std::vector<uint64_t> cells) {
    cells.push_back(0);
    symbols_[table] = words({words(cells)});
    symbols_[row + "ArrayStride"] = words({columns.size() * kWord});
    for (size_t i = 0; i < columns.size(); ++i) symbols_[row + columns[i] + "Offset"] = words({i * kWord});
  }

  void describe_types(std::string_view without, const Types& more) {
    Types types = {
        {"CodeCache", "=_heaps"},
        {"AbstractInterpreter", "=_code"},
        {"Abstract_VM_Version", "=_s_vm_release"},
        {"StubRoutines", "=_call_stub_return_address"},
        {"GrowableArrayBase", "_len"},
        {"GrowableArray<int>", "-", "_data"},
        {"CodeHeap", "_log2_segment_size", "_segmap", "_memory"},
        {"VirtualSpace", "_low_boundary", "_high_boundary"},
        {"HeapBlock::Header", "_used"},
        {"CodeBlob", "_name", "_size", "_frame_size", "_frame_complete_offset", "_data_offset",
         "_code_offset"},
        {"nmethod", "-", "-", "-", "-", "-", "-", "_method", "_compile_id", "_entry_bci", "_osr_entry_point",
         "_stub_offset", "_orig_pc_offset", "_verified_entry_point", "_deoptimize_offset",
         "_scopes_pcs_offset", "_scopes_data_offset", "_metadata_offset", "_dependencies_offset"},
        {"PcDesc", "_pc_offset", "_scope_decode_offset"},
        {"StubQueue", "_stub_buffer", "_queue_end"},
        {"InterpreterCodelet", "_size", "_description"},
        {"Method", "_constMethod"},
        {"ConstMethod", "_constants", "_constMethod_size", "_flags", "_code_size", "_name_index"},
        {"ConstantPool", "_pool_holder"},
        {"Klass", "_name"},
        {"Symbol", "_length", "_body"}};
    types.insert(types.end(), more.begin(), more.end());
    std::vector<uint64_t> rows;
    for (const std::vector<std::string>& type : types) {
      for (size_t i = 1; i < type.size(); ++i) {
        const bool is_static = type[i][0] == '=';
        const std::string name = type[i].substr(is_static ? 1 : 0);
        const uint64_t place = offsets_[type[0] + "::" + name] =
            is_static ? allocate(kWord) : (i - 1) * kWord;
        if (name != without) rows.insert(rows.end(), {text(type[0]), text(name), 0, is_static, place, place});
      }
    }
    export_table("gHotSpotVMStructs", "gHotSpotVMStructEntry",
                 {"TypeName", "FieldName", "TypeString", "IsStatic", "Offset", "Address"}, rows);
    export_table("gHotSpotVMTypes", "gHotSpotVMTypeEntry", {"TypeName", "Size"},
                 {text("HeapBlock"), kWord, text("nmethod"), 160, text("PcDesc"), 16, text("ConstMethod"),
                  kObjectSize, text("ConstantPool"), kWord});
    export_table("gHotSpotVMIntConstants", "gHotSpotVMIntConstantEntry", {"Name", "Value"},
                 {text("ConstMethod::_has_linenumber_table"), 1});
  }

  uint64_t heap_ = 0;
  std::map<std::string, uint64_t> offsets_;
  std::map<std::string, uint64_t> symbols_;
};

}  // namespace locus::runtime::hotspot
