#include "runtime/php/php.h"

#include "base/text.h"
#include "elf/symbols.h"
#include "runtime/registry.h"

namespace locus::runtime::php {
namespace {

struct PhpRelease {
  uint32_t api;
  PhpLayout layout;
};

constexpr PhpRelease kReleases[] = {
#include "runtime/php/layouts.inc"
};

constexpr const char* kDispatch[] = {"execute_ex",
                                     "zend_execute",
                                     "zend_execute_script*",
                                     "zend_call_function",
                                     "zend_call_known_function*",
                                     "ZEND_*_HANDLER",
                                     "zend_*_helper_SPEC*",
                                     "zend_generator_resume"};

// What PHP's traceback calls the code of a file, by how it was included.
std::string name_of_file_code(uint32_t flags) {
  constexpr std::array<std::string_view, 5> kVariants = {"eval", "include", "include_once", "require",
                                                         "require_once"};
  const uint32_t variant = flags >> kPhpVariantShift & kPhpVariantMask;
  if ((flags & kPhpFiberRoot) != 0) return "{fiber}";
  return std::string(variant == 0 ? "{main}" : kVariants[static_cast<size_t>(std::countr_zero(variant))]);
}

class PhpReader final : public ChainScriptReader {
 public:
  PhpReader(const PhpLayout& layout, const LoopCode& loop, const ScriptProcess& process,
            std::unique_ptr<Memory> source)
      : ChainScriptReader(process, std::move(source), loop, "php"), layout_(layout) {}

 private:
  // "" for no string. An anonymous class has its place after a NUL.
  std::optional<std::string> string(uint64_t address, size_t limit) {
    if (address == 0) return "";
    const uint64_t length = memory().pointer(address + layout_.string_length);
    const auto text = memory().bytes({address + layout_.string_data, std::min<uint64_t>(length, limit)});
    return text ? std::optional(text->substr(0, text->find('\0'))) : std::nullopt;
  }

  std::optional<ScriptCode> read_code(const ChainFrame& frame) override {
    auto name = string(frame.code, kLongestScriptName);
    const auto owner = string(frame.owner, kLongestScriptName);
    auto file = string(frame.file, kLongestScriptPath);
    uint64_t hash = 0;
    if (!name || !owner || !file ||
        !run_chain_function(memory(), [&](ChainWalk* walk) { hash = php_hash(walk, &layout_, &frame); }) ||
        (frame.check != 0 && hash != frame.check))
      return std::nullopt;
    if (frame.code == 0) name = name_of_file_code(frame.flags);
    // From 8.4 a closure outside any function has its path in its name.
    if (name->starts_with("{closure:") && name->find('/') != std::string::npos) name = "{closure}";
    return ScriptCode{{owner->empty() ? *name : *owner + "::" + *name, std::move(*file),
                       frame.flags >> kPhpFirstLineShift}};
  }

  uint32_t line_of(const ScriptCode& code, const ChainFrame& frame) const override {
    return frame.position != 0 ? frame.position : code.function.first_line;
  }

  bool find_hosts(const ChainHead& /*head*/, const ScriptStack& stack, std::vector<Run>& runs) override {
    // Generated code runs in the loop's own frame, in its stead, or else is called by it.
    std::vector<uint32_t> hosts;
    const auto& native = stack.native;
    for (uint32_t at = 0; at < native.size(); ++at) {
      const bool stands_in = native[at].is_generated && at + 1 < native.size() && native[at + 1].vma &&
                             !loop().holds(native[at + 1]);
      if (stands_in || loop().holds(native[at])) hosts.push_back(at);
    }
    // What has started a fiber is on another stack.
    const auto outside = std::ranges::find_if(runs, [](const Run& run) {
      return std::ranges::any_of(run.frames,
                                 [](const ChainFrame& frame) { return (frame.flags & kPhpFiberRoot) != 0; });
    });
    host_by_count(hosts, static_cast<size_t>(outside - runs.begin()), stack.is_complete, runs);
    return true;
  }

  const PhpLayout layout_;
};

class Php final : public Interpreter {
 public:
  Php(const PhpLayout& layout, Vma globals, const LoopCode& loop)
      : layout_(layout), globals_(globals), loop_(loop) {}

  std::string_view language() const override { return "php"; }
  bool is_dispatch(std::string_view function) const override { return matches_any(function, kDispatch); }
  std::optional<events::ChainWalker> walker(uint64_t bias) const override {
    return make_walker(kPhpWalker, php_step, layout_, globals_.value + bias);
  }
  std::unique_ptr<ScriptReader> make_reader(const ScriptProcess& process) const override {
    return php::make_reader(layout_, loop_, process, std::make_unique<ProcessMemory>(process.pid));
  }

 private:
  const PhpLayout& layout_;
  Vma globals_;
  LoopCode loop_;
};

FoundInterpreter find_php(const elf::ElfFile& file) {
  if (!elf::find_exported(file, "execute_ex") || !elf::find_exported(file, "zend_execute")) return nullptr;
  LOCUS_TRY(check_word_size(file, "PHP"));
  const auto globals = elf::find_exported(file, "executor_globals");
  if (!globals) return fail("it is a thread-safe build of PHP");
  // The build's ID, as in "API20220829,NTS", is the only trace of its version.
  const std::string_view content = as_text(file.section_content(".rodata").value_or(Bytes()));
  for (size_t at = content.find("API20"); at != std::string_view::npos; at = content.find("API20", at + 1)) {
    const PhpLayout* layout = layout_of(parse_number<uint32_t>(content.substr(at + 3, 8)).value_or(0));
    if (layout != nullptr)
      return std::make_shared<Php>(*layout, globals->vma, LoopCode::find(file, "execute_ex"));
  }
  return fail("it is a version of PHP that locus does not know");
}

}  // namespace

const PhpLayout* layout_of(uint32_t api) {
  const auto* found = std::ranges::find(kReleases, api, &PhpRelease::api);
  return found == std::end(kReleases) ? nullptr : &found->layout;
}

std::unique_ptr<ScriptReader> make_reader(const PhpLayout& layout, const LoopCode& loop,
                                          const ScriptProcess& process, std::unique_ptr<Memory> memory) {
  return std::make_unique<PhpReader>(layout, loop, process, std::move(memory));
}

LOCUS_REGISTER_RUNTIME(php, .find_interpreter = find_php);

}  // namespace locus::runtime::php
