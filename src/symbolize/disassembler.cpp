#include "symbolize/disassembler.h"

#include <elf.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/file.h"
#include "base/text.h"

namespace locus::symbolize {
namespace {

using Words = std::vector<std::string>;

struct ObjdumpTarget {
  uint16_t machine = 0;
  std::string triple;  // the prefix of GNU's cross tool
  Words gnu_options;
  Words llvm_options;
};

// Most ARM instructions are unconditional, and so start with the hexadecimal digit e.
bool looks_like_thumb(std::string_view code, Vma vma) {
  if (vma.value % 4 != 0) return true;
  size_t unconditional = 0;
  for (size_t at = 3; at < code.size(); at += 4) unconditional += as_bytes(code)[at] >> 4U == 0xe ? 1 : 0;
  return unconditional * 2 <= code.size() / 4;
}

ObjdumpTarget objdump_target(arch::ArchId id, bool is_thumb, bool intel_syntax) {
  const Words syntax = intel_syntax ? Words{"-M", "intel"} : Words{};
  if (id == arch::ArchId::x86_64) return {EM_X86_64, "x86_64-linux-gnu", syntax, syntax};
  if (id == arch::ArchId::x86_32) return {EM_386, "i686-linux-gnu", syntax, syntax};
  if (id == arch::ArchId::arm64)
    return {EM_AARCH64, "aarch64-linux-gnu", {}, {"--mattr=+v8.6a,+sve2,+crypto"}};
  return {EM_ARM,
          "arm-linux-gnueabihf",
          is_thumb ? Words{"-M", "force-thumb"} : Words{},
          {is_thumb ? "--triple=thumbv7a" : "--triple=armv7a", "--mattr=+neon,+vfp4,+hwdiv,+hwdiv-arm"}};
}

template <typename Header, typename SectionHeader>
std::string wrap_in_elf(uint16_t machine, std::string_view code, Vma vma) {
  using namespace std::string_view_literals;
  constexpr std::string_view kNames = "\0.text\0.shstrtab\0"sv;
  std::array<SectionHeader, 3> sections{};
  auto& [unused, text, names] = sections;
  names.sh_name = kNames.find(".shstrtab");
  names.sh_type = SHT_STRTAB;
  names.sh_offset = sizeof(Header) + sizeof sections;
  names.sh_size = kNames.size();
  text.sh_name = kNames.find(".text");
  text.sh_type = SHT_PROGBITS;
  text.sh_flags = SHF_ALLOC | SHF_EXECINSTR;
  text.sh_addr = vma.value;
  text.sh_offset = names.sh_offset + names.sh_size;
  text.sh_size = code.size();

  Header header{};
  std::memcpy(header.e_ident, ELFMAG, SELFMAG);
  header.e_ident[EI_CLASS] = sizeof(Header) == sizeof(Elf64_Ehdr) ? ELFCLASS64 : ELFCLASS32;
  header.e_ident[EI_DATA] = ELFDATA2LSB;
  header.e_ident[EI_VERSION] = EV_CURRENT;
  header.e_type = ET_EXEC;
  header.e_machine = machine;
  header.e_version = EV_CURRENT;
  header.e_flags = machine == EM_ARM ? EF_ARM_EABI_VER5 : 0;
  header.e_ehsize = sizeof header;
  header.e_shoff = sizeof header;
  header.e_shentsize = sizeof(SectionHeader);
  header.e_shnum = sections.size();
  header.e_shstrndx = 2;

  std::string file(reinterpret_cast<const char*>(&header), sizeof header);
  return file.append(reinterpret_cast<const char*>(sections.data()), sizeof sections)
      .append(kNames)
      .append(code);
}

// Gives what the program prints, whether or not it succeeds.
Result<std::string> run_on_input(Words command, const UniqueFd& input) {
  constexpr size_t kMaxOutput = size_t{256} << 20U;
  const UniqueFd output(memfd_create("objdump", MFD_CLOEXEC));
  if (!output) return fail_errno("cannot create a file in memory");
  std::vector<char*> arguments;
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDERR_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  errno = error;
  if (error != 0) return fail_errno("cannot run {}", command[0]);
  while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
  lseek(output.get(), 0, SEEK_SET);
  return read_all(output.get(), kMaxOutput);
}

std::optional<Vma> branch_target(std::string_view text) {
  constexpr std::array<std::string_view, 6> kBranches = {"j", "call", "loop", "b", "cb", "tb"};
  if (std::none_of(kBranches.begin(), kBranches.end(), [&](auto each) { return text.starts_with(each); }))
    return std::nullopt;
  text = trim(text.substr(0, std::min({text.find("//"), text.find('@'), text.find("# ")})));
  const std::string_view operand = text.substr(text.rfind(' ') + 1);
  const auto address = operand.starts_with("0x") ? parse_number(operand, 16) : std::nullopt;
  return address ? std::optional(Vma(*address)) : std::nullopt;
}

// From "mov\tr0, r1" or "jne    0x1150 <.text+0x10>".
std::string tidy_instruction(std::string_view text) {
  std::string tidied = fmt::format("{:<7}", take_word(text));
  for (std::string_view word = take_word(text); !word.empty(); word = take_word(text)) {
    if (!word.starts_with("<.text")) tidied.append(" ").append(word);
  }
  return std::string(trim(tidied));
}

}  // namespace

std::vector<Instruction> parse_listing(std::string_view listing, Vma start, uint64_t size) {
  std::vector<Instruction> instructions;
  for (const std::string_view line : split(listing, '\n')) {
    const size_t colon = line.find(':');
    const auto address = parse_number(trim(line.substr(0, colon)), 16);
    if (colon == std::string_view::npos || !address || Vma(*address) - start >= size) continue;
    if (!instructions.empty() && instructions.back().vma >= Vma(*address)) continue;
    const std::string text = tidy_instruction(line.substr(colon + 1));
    instructions.push_back({Vma(*address), text, branch_target(text)});
  }
  return instructions;
}

Result<std::vector<Instruction>> disassemble(const arch::Arch& arch, profile::ArmMode mode,
                                             std::string_view code, Vma vma,
                                             const DisassemblerOptions& options) {
  const bool is_thumb =
      mode == profile::ArmMode::unknown ? looks_like_thumb(code, vma) : mode == profile::ArmMode::thumb;
  const ObjdumpTarget target = objdump_target(arch.id, is_thumb, options.intel_syntax);
  const UniqueFd input(memfd_create("code", MFD_CLOEXEC));
  if (!input) return fail_errno("cannot create a file in memory");
  LOCUS_TRY(write_all(input.get(), arch.word_size == 8
                                       ? wrap_in_elf<Elf64_Ehdr, Elf64_Shdr>(target.machine, code, vma)
                                       : wrap_in_elf<Elf32_Ehdr, Elf32_Shdr>(target.machine, code, vma)));

  const bool is_chosen = !options.program.empty();
  for (const std::string& program :
       is_chosen ? Words{options.program} : Words{target.triple + "-objdump", "objdump", "llvm-objdump"}) {
    const bool is_llvm = base_name(program).find("llvm") != std::string_view::npos;
    Words command = is_llvm ? target.llvm_options : target.gnu_options;
    command.insert(command.begin(), {program, "-d", "-z", "--no-show-raw-insn"});
    command.emplace_back("/proc/self/fd/0");
    const Result<std::string> listing = run_on_input(std::move(command), input);
    std::vector<Instruction> instructions = parse_listing(listing.value_or(""), vma, code.size());
    if (!instructions.empty()) return instructions;
    if (!is_chosen) continue;
    LOCUS_TRY(listing);
    return fail("{} does not disassemble {} code: {}", program, arch.name, trim(listing->substr(0, 200)));
  }
  std::string package = "binutils-" + target.triple;
  std::replace(package.begin(), package.end(), '_', '-');
  return fail("no objdump for {} code was found; install {} or llvm, or name one with --objdump", arch.name,
              package);
}

}  // namespace locus::symbolize
