#include "symbolize/stubs.h"

#include <elf.h>

#include <algorithm>
#include <bit>

namespace locus::symbolize {
namespace {

constexpr uint32_t kArm64Bti = 0xd503245f;

// A stub jumps through a slot of the GOT, or gives the loader the number of a relocation.
struct DecodedStub {
  uint64_t size = 0;
  uint64_t slot = 0;
  std::optional<uint32_t> relocation;
};

bool consume(ByteReader& code, std::string_view bytes) {
  if (!as_text(code.rest()).starts_with(bytes)) return false;
  code.skip(bytes.size());
  return true;
}

bool consume_word(ByteReader& code, uint32_t word) {
  return consume(code, {reinterpret_cast<const char*>(&word), sizeof word});
}

bool consume_endbr(ByteReader& code) {
  return consume(code, "\xf3\x0f\x1e\xfa") || consume(code, "\xf3\x0f\x1e\xfb");
}

uint64_t sign_extended(uint64_t value, unsigned bits) {
  return static_cast<uint64_t>(static_cast<int64_t>(value << (64 - bits)) >> (64 - bits));
}

std::optional<DecodedStub> decode_x86_stub(ByteReader code, uint64_t start, bool is_64_bit, uint64_t got) {
  const bool has_endbr = consume_endbr(code);
  // With IBT the lazy half of a stub stands alone, and starts with a push. mold uses a mov.
  if ((has_endbr && consume(code, "\x68")) || consume(code, is_64_bit ? "\x41\xbb" : "\xb9")) {
    return DecodedStub{.size = 16, .relocation = code.u32() / (is_64_bit ? 1U : uint32_t{sizeof(Elf32_Rel)})};
  }
  consume(code, "\xf2");  // bnd
  const bool is_from_got = !is_64_bit && consume(code, "\xff\xa3");
  if (!is_from_got && !consume(code, "\xff\x25")) return std::nullopt;
  const uint32_t operand = code.u32();
  const uint64_t slot = is_64_bit ? start + code.position() + sign_extended(operand, 32)
                                  : static_cast<uint32_t>(operand + (is_from_got ? got : 0));
  return DecodedStub{has_endbr || consume(code, "\x68") ? 16U : 8U, slot};
}

// [bti c]; adrp x16, page; ldr x17, [x16, offset]; add x16, x16, offset; [autia1716]; br x17
std::optional<DecodedStub> decode_arm64_stub(ByteReader code, uint64_t start) {
  consume_word(code, kArm64Bti);
  const uint64_t page = (start + code.position()) & ~uint64_t{0xfff};
  const uint32_t adrp = code.u32();
  const uint32_t load = code.u32();
  if ((adrp & 0x9f00001fU) != 0x90000010 || (load & 0xffc003ffU) != 0xf9400211) return std::nullopt;
  const uint64_t pages = sign_extended((adrp >> 5U & 0x7ffffU) << 2U | (adrp >> 29U & 3U), 21);
  for (int tried = 0; tried < 3; ++tried) {
    if (code.u32() == 0xd61f0220)
      return DecodedStub{code.position(), page + (pages << 12U) + (load >> 10U & 0xfffU) * 8};
  }
  return std::nullopt;
}

std::optional<DecodedStub> decode_arm_stub(ByteReader code, uint64_t start) {
  if (consume(code, "\x78\x47")) code.skip(2);  // bx pc, for Thumb callers
  auto slot = static_cast<uint32_t>(start + code.position() + 8);
  // ldr ip, [pc, 4]; add ip, ip, pc; ldr pc, [ip]; and the distance
  if (consume_word(code, 0xe59fc004) && consume_word(code, 0xe08cc00f) && consume_word(code, 0xe59cf000)) {
    slot += code.u32() + 4;
    return DecodedStub{code.position(), slot};
  }
  // add ip, pc, a; add ip, ip, b; [add ip, ip, c]; ldr pc, [ip, d]!
  for (int step = 0; step < 4; ++step) {
    const uint32_t word = code.u32();
    if (step > 0 && word >> 12U == 0xe5bcf) return DecodedStub{code.position(), slot + (word & 0xfffU)};
    if (word >> 12U != (step == 0 ? 0xe28fcU : 0xe28ccU)) break;
    slot += std::rotr(word & 0xffU, static_cast<int>(word >> 8U & 0xfU) * 2);
  }
  return std::nullopt;
}

std::optional<DecodedStub> decode_stub(const elf::ElfFile& file, uint64_t start, uint64_t got) {
  const ByteReader code(file.bytes_at(Vma(start)));
  switch (file.arch()->id) {
    case arch::ArchId::arm64:
      return decode_arm64_stub(code, start);
    case arch::ArchId::armv7:
      return decode_arm_stub(code, start);
    default:
      return start % 8 == 0 ? decode_x86_stub(code, start, file.arch()->id == arch::ArchId::x86_64, got)
                            : std::nullopt;
  }
}

bool is_ifunc_relocation(uint32_t type, const arch::Arch& arch) {
  switch (arch.id) {
    case arch::ArchId::x86_64:
      return type == R_X86_64_IRELATIVE;
    case arch::ArchId::x86_32:
      return type == R_386_IRELATIVE;
    case arch::ArchId::arm64:
      return type == R_AARCH64_IRELATIVE;
    case arch::ArchId::armv7:
      return type == R_ARM_IRELATIVE;
  }
  return false;
}

}  // namespace

PltStubs::PltStubs(const elf::ElfFile& file, const SymbolIndex& symbols) : file_(file), symbols_(symbols) {
  for (const elf::Section& section : file.sections()) {
    if (section.name.starts_with(".plt") || section.name == ".iplt") sections_.push_back(&section);
  }
}

bool PltStubs::is_in_section(Vma vma) const {
  return !file_.is_relocatable() &&
         std::any_of(sections_.begin(), sections_.end(),
                     [vma](const elf::Section* section) { return vma - section->vma < section->size; });
}

void PltStubs::read_relocations() {
  static constexpr size_t kBatch = 24 * 4096;  // whole entries of every size
  dynamic_symbols_ = elf::SymbolList::dynamic(file_);
  if (file_.arch()->id == arch::ArchId::x86_32) {
    got_ = file_.symbol_address("_GLOBAL_OFFSET_TABLE_")
               .value_or(Vma(elf::dynamic_value(file_, DT_PLTGOT).value_or(0)))
               .value;
  }
  const auto add = [this](Bytes table, bool has_addends) {
    for (Bytes rest = table; !rest.empty(); rest = rest.subspan(std::min(kBatch, rest.size()))) {
      for (const auto& entry :
           elf::read_relocations(file_, rest.first(std::min(kBatch, rest.size())), has_addends)) {
        if (entry.symbol != 0 || is_ifunc_relocation(entry.type, *file_.arch()))
          by_slot_.emplace(entry.place, entry);
      }
    }
    file_.release(table);
  };
  const Bytes lazy = elf::dynamic_table(file_, DT_JMPREL, DT_PLTRELSZ);
  const bool has_addends = elf::dynamic_value(file_, DT_PLTREL) == uint64_t{DT_RELA};
  lazy_ = elf::read_relocations(file_, lazy, has_addends);
  add(lazy, has_addends);
  add(elf::dynamic_table(file_, DT_RELA, DT_RELASZ), true);
  add(elf::dynamic_table(file_, DT_REL, DT_RELSZ), false);
  if (file_.program_header(PT_DYNAMIC)) return;
  // A static program still has stubs for the functions that are chosen by CPU.
  for (const elf::Section& section : file_.sections()) {
    if ((section.flags & SHF_ALLOC) != 0 && (section.type == SHT_RELA || section.type == SHT_REL)) {
      add(file_.stored_bytes(section), section.type == SHT_RELA);
    }
  }
}

std::string_view PltStubs::target_of(const elf::Relocation& relocation) const {
  if (relocation.symbol != 0) return dynamic_symbols_.name(dynamic_symbols_[relocation.symbol]);
  const uint64_t held = ByteReader(file_.bytes_at(Vma(relocation.place))).word(file_.arch()->word_size);
  const auto resolver = symbols_.covering(Vma(static_cast<uint64_t>(relocation.addend.value_or(held))));
  return resolver ? resolver->name : std::string_view();
}

std::optional<FunctionSymbol> PltStubs::at(Vma vma) {
  constexpr uint64_t kLongestStub = 24;
  if (file_.arch() == nullptr) return std::nullopt;
  if (!has_read_relocations_) {
    has_read_relocations_ = true;
    read_relocations();
  }
  const uint64_t last = vma.value & ~uint64_t{3};
  // From the farthest start, since a stub without its optional first instruction is one too.
  for (uint64_t start = last - std::min(last, kLongestStub); start <= last && start + 4 > start; start += 4) {
    const auto stub = decode_stub(file_, start, got_);
    if (!stub || vma.value - start >= stub->size) continue;
    std::string_view name;
    if (stub->relocation && *stub->relocation < lazy_.size()) {
      name = target_of(lazy_[*stub->relocation]);
    } else if (const auto found = by_slot_.find(stub->slot); found != by_slot_.end()) {
      name = target_of(found->second);
    }
    if (!name.empty()) return FunctionSymbol{name, Vma(start)};
  }
  return std::nullopt;
}

std::optional<Vma> jump_target(const elf::ElfFile& file, Vma vma) {
  if (file.arch() == nullptr || file.arch()->id == arch::ArchId::armv7) return std::nullopt;
  ByteReader code(file.bytes_at(vma));
  if (file.arch()->id == arch::ArchId::arm64) {
    consume_word(code, kArm64Bti);
    const Vma place = vma + code.position();
    const uint32_t word = code.u32();
    return word >> 26U == 5 ? std::optional(place + (sign_extended(word, 26) << 2U)) : std::nullopt;
  }
  consume_endbr(code);
  const uint8_t opcode = code.u8();
  if (opcode != 0xe9 && opcode != 0xeb) return std::nullopt;
  const uint64_t distance = opcode == 0xe9 ? sign_extended(code.u32(), 32) : sign_extended(code.u8(), 8);
  return vma + code.position() + distance;
}

}  // namespace locus::symbolize
