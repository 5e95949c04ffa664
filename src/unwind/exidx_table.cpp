// Rows from .ARM.exidx and .ARM.extab, as the Exception Handling ABI for the Arm Architecture has them.
//
// The index is sorted pairs of words: a function's start, and a short program that undoes its prologue
// or the place of a longer one. An entry reaches up to the next. "Cannot unwind" does not mean
// outermost: the linker also gives it to all code that was built without tables.
#include <elf.h>

#include <algorithm>

#include "unwind/row_source.h"
#include "unwind/symbolic_frame.h"

namespace locus::unwind {
namespace {

using arch::bits;

constexpr uint32_t kCannotUnwind = 1;
constexpr uint32_t kIsCompact = 0x80000000;
constexpr uint8_t kFinish = 0xb0;

Vma follow_prel31(Vma place, uint32_t word) {
  return Vma((place.value + arch::signed_bits(word, 0, 31)) & UINT32_MAX);
}

// Runs one entry's program on a symbolic frame.
class ExidxProgram {
 public:
  // The program's bytes are packed into words, most significant first; `skipped` of them are its header.
  ExidxProgram(const arch::Arch& arch, Bytes words, size_t skipped)
      : sp_(arch.sp), frame_(arch), words_(words), position_(skipped) {}

  std::optional<Row> run() {
    for (uint8_t opcode = next(); opcode != kFinish; opcode = next()) {
      if (!execute(opcode) || position_ > words_.size()) return std::nullopt;
    }
    return frame_.row_at_start();
  }

 private:
  uint8_t next() {
    const size_t position = position_++;
    return position < words_.size() ? words_[position ^ 3] : kFinish;
  }

  bool execute(uint8_t opcode) {
    if (opcode < 0x80) return add(opcode < 0x40 ? opcode * 4 + 4 : (0x40 - opcode) * 4 - 4);
    if (opcode < 0x90) return pop((bits(opcode, 0, 4) << 8 | next()) << 4);
    if (opcode < 0xa0) return opcode != 0x9d && opcode != 0x9f && set_sp(bits(opcode, 0, 4), 0);
    if (opcode < 0xb0) return pop(((2U << bits(opcode, 0, 3)) - 1) << 4 | bits(opcode, 3, 1) << 14);
    if (opcode == 0xb1) {
      const uint8_t mask = next();
      return mask < 0x10 && pop(mask);
    }
    if (opcode == 0xb2) return add(0x204 + uleb128() * 4);
    return skip_coprocessor_registers(opcode);
  }

  bool skip_coprocessor_registers(uint8_t opcode) {
    const auto doubles = [](uint32_t count) { return static_cast<int32_t>(count + 1) * 8; };
    if (opcode == 0xb3) return add(doubles(next() & 0xf) + 4);
    if (opcode == 0xb4) return add(4);  // the return address's authentication code
    if (opcode == 0xb5) return true;
    if ((opcode & 0xf8) == 0xb8) return add(doubles(opcode & 7) + 4);
    if (opcode == 0xc6 || opcode == 0xc8 || opcode == 0xc9) return add(doubles(next() & 0xf));
    if (opcode == 0xc7) return add(4 * std::popcount(next()));
    return ((opcode & 0xf8) == 0xc0 || (opcode & 0xf8) == 0xd0) && add(doubles(opcode & 7));
  }

  int32_t uleb128() {
    int32_t value = 0;
    for (int shift = 0; shift < 28; shift += 7) {
      const uint8_t byte = next();
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80) break;
    }
    return value;
  }

  bool add(int32_t amount) { return set_sp(sp_, amount); }

  bool set_sp(unsigned from, int32_t addend) {
    arch::Instruction move;
    move.set(sp_, from, addend);
    frame_.apply(move);
    return true;
  }

  // An empty mask means that the function refuses to be unwound.
  bool pop(uint32_t mask) {
    arch::Instruction load;
    load.access(false, sp_, 0);
    load.with_all(static_cast<uint16_t>(mask));
    if (bits(mask, sp_, 1) == 0) load.set(sp_, sp_, 4 * std::popcount(mask));
    frame_.apply(load);
    return mask != 0;
  }

  unsigned sp_;
  SymbolicFrame frame_;
  Bytes words_;
  size_t position_;
};

class ExidxTable final : public RowSource {
 public:
  ExidxTable(const arch::Arch& arch, const elf::ElfFile& file, Bytes index, Vma address)
      : arch_(arch), file_(file), index_(index), address_(address), count_(index.size() / 8) {}

  std::optional<CodeRange> entry_from(Vma vma) override {
    const size_t first = std::max<size_t>(count_up_to(vma), 1) - 1;
    for (size_t entry = first; entry < count_; ++entry) {
      const CodeRange range = range_of(entry);
      if (entry - first == kMaxSkippedEntries) return CodeRange{range.start, range.start};
      if (word_at(entry * 8 + 4) != kCannotUnwind && range.end > vma) return range;
    }
    return std::nullopt;
  }

  void visit_rows(Vma vma, RowVisitor visit) override {
    const size_t count = count_up_to(vma);
    if (count == 0 || !range_of(count - 1).contains(vma)) return;
    if (std::optional<Row> row = compile((count - 1) * 8 + 4)) {
      row->range = range_of(count - 1);
      visit(*row);
    }
  }

 private:
  uint32_t word_at(size_t offset) const { return ByteReader(index_.subspan(offset)).u32(); }

  Vma start_of(size_t entry) const {
    return Vma(follow_prel31(address_ + entry * 8, word_at(entry * 8)).value & ~uint64_t{1});
  }

  CodeRange range_of(size_t entry) const {
    const Vma start = start_of(entry);
    return {start, entry + 1 < count_ ? start_of(entry + 1) : end_of_section(start)};
  }

  // Linkers end the index with "cannot unwind". Without that, do not claim the PLT that may follow.
  Vma end_of_section(Vma start) const {
    for (const elf::Section& section : file_.sections()) {
      const CodeRange range{section.vma, section.vma + section.size};
      if ((section.flags & SHF_EXECINSTR) != 0 && range.contains(start)) return range.end;
    }
    return start + file_.bytes_at(start).size();
  }

  size_t count_up_to(Vma vma) const {
    return count_leading(count_, [&](size_t entry) { return start_of(entry) <= vma; });
  }

  std::optional<Row> compile(size_t offset) const {
    const uint32_t word = word_at(offset);
    if (word == kCannotUnwind) return std::nullopt;
    Bytes words = (word & kIsCompact) != 0 ? index_.subspan(offset, 4)
                                           : file_.bytes_at(follow_prel31(address_ + offset, word));
    if (words.size() < 4) return std::nullopt;
    const uint32_t first = ByteReader(words).u32();
    size_t skipped = 1;
    size_t more_words = 0;
    if ((first & kIsCompact) == 0) {
      // A personality routine's address. Those of GCC, Clang and Rust are followed by a count and a program.
      words = words.subspan(4);
      more_words = ByteReader(words).u32() >> 24;
    } else if (const uint32_t model = bits(first, 24, 7); model == 1 || model == 2) {
      skipped = 2;
      more_words = bits(first, 16, 8);
    } else if (model != 0) {
      return std::nullopt;
    }
    if (words.size() < 4 + more_words * 4) return std::nullopt;
    return ExidxProgram(arch_, words.first(4 + more_words * 4), skipped).run();
  }

  const arch::Arch& arch_;
  const elf::ElfFile& file_;
  Bytes index_;
  Vma address_;
  size_t count_;
};

}  // namespace

std::unique_ptr<RowSource> open_exidx(const arch::Arch& arch, const elf::ElfFile& file) {
  const std::optional<Segment> segment = file.program_header(PT_ARM_EXIDX);
  if (arch.elf_machine != EM_ARM || !segment) return nullptr;
  const Bytes index = ByteReader(file.bytes_at(segment->vma)).bytes(segment->file_size);
  return index.empty() ? nullptr : std::make_unique<ExidxTable>(arch, file, index, segment->vma);
}

}  // namespace locus::unwind
