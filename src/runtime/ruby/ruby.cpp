#include "runtime/ruby/ruby.h"

#include "elf/symbols.h"
#include "runtime/registry.h"
#include "runtime/ruby/hidden_symbols.h"
#include "runtime/ruby/objects.h"
#include "runtime/thread_names.h"

namespace locus::runtime::ruby {
namespace {

constexpr RubyLayout kReleases[] = {
#include "runtime/ruby/layouts.inc"
};

constexpr const char* kDispatch[] = {"rb_vm_exec",     "vm_exec*",       "vm_call*",
                                     "vm_sendish",     "rb_vm_send*",    "rb_vm_opt_send_without_block",
                                     "rb_vm_invoke*",  "vm_invoke*",     "vm_yield*",
                                     "invoke_*block*", "rb_yield*",      "rb_funcallv*",
                                     "rb_call0",       "rb_vm_call*",    "ractor_safe_call_cfunc*",
                                     "call_cfunc*",    "rb_ec_exec_node"};

// The positions at which an entry of the line table begins: the set bits of a succ_index_table. For the first
// 54, it has only counts, nine to a word. Blocks of 512 bits follow, each after two words of counts.
std::vector<uint32_t> entry_positions(Memory& memory, uint64_t table, uint32_t size) {
  constexpr uint32_t kCounted = 54;
  constexpr uint32_t kBlockBits = 512;
  const uint64_t counts = (std::min(size, kCounted) + 8) / 9;
  const uint64_t blocks = size <= kCounted ? 0 : (size - kCounted + kBlockBits - 1) / kBlockBits;
  const std::string content = memory.bytes({table, (counts + blocks * 10) * kWord}).value_or("");
  ByteReader reader(as_bytes(content));
  std::vector<uint32_t> positions;
  uint64_t word = 0;
  for (uint32_t position = 0; position < size && reader.ok(); ++position) {
    const uint32_t bit = position - kCounted;
    if (position >= kCounted && bit % kBlockBits == 0) reader.skip(2 * kWord);
    if (position < kCounted ? position % 9 == 0 : bit % 64 == 0) word = reader.u64();
    if (position < kCounted ? (word >> (position % 9 * 7) & 0x7fU) > positions.size()
                            : (word >> bit % 64 & 1U) != 0)
      positions.push_back(position);
  }
  return positions;
}

class RubyReader final : public ChainScriptReader {
 public:
  RubyReader(const Build& build, const ScriptProcess& process, std::unique_ptr<Memory> source)
      : ChainScriptReader(process, std::move(source), build.loop, "ruby"),
        layout_(build.layout),
        objects_(memory(), layout_, build.vm_pointer + process.bias,
                 {build.data.start + process.bias, build.data.size}) {}

  std::string_view thread_name(const events::Sample& sample) override {
    return names_.of(sample, [this](uint64_t thread) {
      return objects_.string(memory().pointer(thread + layout_.thread_name), kLongestScriptName).value_or("");
    });
  }

 private:
  std::vector<std::pair<uint32_t, uint32_t>> read_lines(uint64_t body) {
    constexpr uint32_t kLargestBody = 1 << 20;
    const auto number = [&](uint16_t offset) {
      return std::min(static_cast<uint32_t>(memory().pointer(body + offset)), kLargestBody);
    };
    const uint32_t count = number(layout_.body_line_count);
    const std::string entries =
        memory()
            .bytes({memory().pointer(body + layout_.body_lines), uint64_t{count} * layout_.line_size})
            .value_or("");
    const std::vector<uint32_t> positions =
        count > 1 ? entry_positions(memory(), memory().pointer(body + layout_.body_line_index),
                                    number(layout_.body_size))
                  : std::vector<uint32_t>{0};
    std::vector<std::pair<uint32_t, uint32_t>> lines;
    ByteReader reader(as_bytes(entries));
    // A frame's position is past the start of its instruction.
    for (size_t index = 0; index < positions.size() && !reader.at_end(); ++index)
      lines.emplace_back(positions[index] + 1, ByteReader(reader.bytes(layout_.line_size)).u32());
    return lines;
  }

  std::optional<ScriptCode> read_code(const ChainFrame& frame) override {
    if ((frame.flags & kRubyCMethod) != 0) {
      const auto name = objects_.name_of_id(frame.code);
      if (!name) return std::nullopt;
      return ScriptCode{{objects_.prefix_of_methods(frame.owner) + *name, "", 0}};
    }
    const auto field = [&](uint16_t offset) { return memory().pointer(frame.code + offset); };
    auto label = objects_.string(frame.check, kLongestScriptName);
    const auto base = objects_.string(field(layout_.body_base_label), kLongestScriptName);
    // The path alone, or with the real one.
    const uint64_t paths = field(layout_.body_path);
    const uint64_t first_path = objects_.element(paths, 0);
    auto path = objects_.string(first_path != 0 ? first_path : paths, kLongestScriptPath);
    const auto stored_line = static_cast<uint32_t>(field(layout_.body_first_line));
    auto lines = read_lines(frame.code);
    if (!label || !base || !path || field(layout_.body_instructions) != frame.file ||
        field(layout_.body_label) != frame.check)
      return std::nullopt;
    // As in "block in Cart#total". What lies outside any method has a label such as "<main>".
    const bool is_in_method = !base->starts_with('<') || !base->ends_with('>') || *base == "<=>";
    if (is_in_method && label->ends_with(*base))
      label->insert(label->size() - base->size(), objects_.prefix_of_methods(frame.owner));
    return ScriptCode{
        {std::move(*label), std::move(*path), layout_.release <= 301 ? stored_line >> 1U : stored_line},
        std::move(lines)};
  }

  bool find_hosts(const ChainHead& /*head*/, const ScriptStack& stack, std::vector<Run>& runs) override {
    // rb_vm_exec only handles exceptions. The loop itself has no symbol in a stripped library, and is its
    // callee.
    std::vector<uint32_t> hosts = frames_in_loop(stack);
    for (uint32_t& host : hosts) host -= host > 0 && !loop().holds(stack.native[host - 1]) ? 1 : 0;
    const bool has_root_in_c = !runs.empty() && (runs.back().frames.back().flags & kEndsRun) == 0;
    host_by_count(hosts, runs.size() - (has_root_in_c ? 1 : 0), stack.is_complete, runs);
    return true;
  }

  const RubyLayout layout_;
  Objects objects_;
  ThreadNames names_;
};

class Ruby final : public Interpreter {
 public:
  Ruby(const Build& build, uint32_t thread_id) : build_(build), thread_id_in_handle_(thread_id) {}

  std::string_view language() const override { return "ruby"; }
  bool is_dispatch(std::string_view function) const override { return matches_any(function, kDispatch); }
  std::optional<events::ChainWalker> walker(uint64_t bias) const override {
    events::ChainWalker made = make_walker(kRubyWalker, ruby_step, build_.layout, build_.vm_pointer + bias);
    made.recipe.thread_id_in_handle = thread_id_in_handle_;
    return made;
  }
  std::unique_ptr<ScriptReader> make_reader(const ScriptProcess& process) const override {
    return ruby::make_reader(build_, process, std::make_unique<ProcessMemory>(process.pid));
  }

 private:
  Build build_;
  uint32_t thread_id_in_handle_;
};

FoundInterpreter find_ruby(const elf::ElfFile& file) {
  const auto version = elf::find_exported(file, "ruby_api_version");
  if (!version || !elf::find_exported(file, "ruby_run_node")) return nullptr;
  LOCUS_TRY(check_word_size(file, "Ruby"));
  const auto [major, minor] = ByteReader(file.bytes_at(version->vma)).read<std::array<uint32_t, 2>>();
  const RubyLayout* layout = layout_of(major * 100 + minor);
  if (layout == nullptr) return fail("it is Ruby {}.{}, and locus knows 3.1 to 4.0", major, minor);
  // The lists of threads lie behind locks, whose sizes depend on the architecture.
  if (file.arch() != &arch::descriptor(arch::ArchId::x86_64)) return fail("locus knows Ruby only on x86-64");
  const std::optional<Vma> vm_pointer = find_vm_pointer(file);
  const elf::Section* data = file.section(".data");
  if (!vm_pointer || data == nullptr) return fail("its symbol ruby_current_vm_ptr has been stripped");
  return std::make_shared<Ruby>(
      Build{*layout, vm_pointer->value, {data->vma.value, data->size}, find_vm_exec(file)},
      thread_id_in_handle(file));
}

}  // namespace

const RubyLayout* layout_of(unsigned release) {
  const auto* found = std::ranges::find(kReleases, release, &RubyLayout::release);
  return found == std::end(kReleases) ? nullptr : found;
}

std::unique_ptr<ScriptReader> make_reader(const Build& build, const ScriptProcess& process,
                                          std::unique_ptr<Memory> memory) {
  return std::make_unique<RubyReader>(build, process, std::move(memory));
}

LOCUS_REGISTER_RUNTIME(ruby, .find_interpreter = find_ruby);

}  // namespace locus::runtime::ruby
