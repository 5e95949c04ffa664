// ELF files, and the tables in them. The input is a whole file; the seeds decide which tables it has.
#include <elf.h>
#include <fcntl.h>

#include "made_up_thread.h"
#include "support.h"
#include "symbolize/disassembler.h"
#include "symbolize/go_table.h"
#include "symbolize/namer.h"

namespace locus::fuzz {
namespace {

using SharedElf = std::shared_ptr<const elf::ElfFile>;

SharedElf open_image(Input input) {
  return elf::ElfFile::from_memory(std::string(as_text(input)), "input").value_or(nullptr);
}

// Evenly spread places in the first segments of code, and the ends of each.
std::vector<std::pair<FileOffset, Vma>> places_in(std::span<const Segment> segments, uint64_t steps = 24) {
  std::vector<std::pair<FileOffset, Vma>> places;
  for (const Segment& segment : segments) {
    if ((segment.flags & PF_X) == 0 || places.size() > 2 * steps) continue;
    for (uint64_t step = 0; step <= steps; ++step) {
      const uint64_t distance = step == steps ? segment.file_size - 1 : segment.file_size / steps * step;
      places.emplace_back(segment.offset + distance, segment.vma + distance);
    }
  }
  return places;
}

// A process that has only this image, at its own addresses.
class LoneImage final : public unwind::Target {
 public:
  explicit LoneImage(unwind::UnwindTable& table)
      : code_{RuntimeAddress(0), RuntimeAddress(1 << 30), &table} {}
  const unwind::Code* find_code(RuntimeAddress address) override {
    return address < code_.end ? &code_ : nullptr;
  }

 private:
  unwind::Code code_;
};

void unwind_all_over(const SharedElf& file) {
  if (!file || file->arch() == nullptr) return;
  const arch::Arch& arch = *file->arch();
  unwind::UnwindTable table(file);
  std::vector<Vma> starts;
  Vma end;
  table.for_each_row({Vma(0), Vma(UINT64_MAX)}, [&](const unwind::Row& row) {
    require(row.range.start >= end && row.range.end > row.range.start, "rows are in order and not empty");
    end = row.range.end;
    unwind::compact(arch, row);
    if (starts.size() < 24) starts.push_back(row.range.start);
  });
  for (const auto& [offset, vma] : places_in(file->segments(), 4)) starts.push_back(vma);
  if (starts.empty()) return;

  MadeUpThread thread(arch, starts.front().value);
  LoneImage process(table);
  std::vector<unwind::Frame> frames;
  for (const Vma vma : starts) {
    table.range_at(vma);
    thread.registers.pc = vma.value;
    unwind::walk(arch, thread.registers, thread.stack.bytes, process, frames);
    require(!frames.empty() && frames.size() <= unwind::kMaxFrames, "a walk has its leaf, and a limit");
  }
}

}  // namespace

void fuzz_elf(Input input) {
  const SharedElf file = open_image(input);
  if (!file) return;
  file->content_id();
  file->symbol_address("main");
  // The input is also its own file of split debug data: the seeds name it by this descriptor.
  constexpr int kOwnDescriptor = 99;
  const MemoryFile copy(input);
  const UniqueFd named(dup2(copy.descriptor().get(), kOwnDescriptor));
  const elf::LocatedImage image{file, {.image_path = input.size() % 2 == 0 ? "/absent/input" : "[vdso]"}};
  std::vector<Segment> segments(file->segments().begin(), file->segments().end());
  std::unique_ptr<symbolize::Namer> namer = symbolize::make_elf_namer(image);
  if (file->is_relocatable()) {
    const elf::Placement placement = elf::place_code_sections(*file);
    segments = elf::placed_segments(placement);
    namer = symbolize::make_kernel_file_namer({image, segments, placement});
  }
  for (const auto& [offset, vma] : places_in(segments)) {
    for (const profile::NamedFrame& frame : namer->name(offset, false, ignore_warning).frames)
      require(frame.function.size() <= size_t{1} << 21U, "a name is of bounded length");
  }
}

// The input is the size of a program in four bytes, the program, and its package.
void fuzz_dwp(Input input) {
  ByteReader reader(input);
  const SharedElf file = open_image(reader.bytes(reader.u32()));
  if (!file) return;
  static const std::string path = fmt::format("{}/locus-fuzz-{}", P_tmpdir, getpid());
  const auto package = open_file(path + ".dwp", O_WRONLY | O_CREAT | O_EXCL, 0600);
  require(package && write_all(package->get(), as_text(reader.rest())), "a package can be written");
  const auto namer = symbolize::make_elf_namer({file, {.image_path = path}});
  for (const auto& [offset, vma] : places_in(file->segments())) namer->name(offset, false, ignore_warning);
  unlink((path + ".dwp").c_str());
}

void fuzz_objdump(Input input) {
  const Vma start(0x1000);
  constexpr uint64_t kSize = 0x10000;
  std::optional<Vma> previous;
  for (const symbolize::Instruction& each : symbolize::parse_listing(as_text(input), start, kSize)) {
    require(each.vma - start < kSize && previous < each.vma, "instructions lie in the code, in order");
    previous = each.vma;
  }
}

void fuzz_cfi(Input input) { unwind_all_over(open_image(input)); }

void fuzz_exidx(Input input) { unwind_all_over(open_image(input)); }

void fuzz_gopclntab(Input input) {
  const SharedElf file = open_image(input);
  unwind_all_over(file);
  const auto table = file ? symbolize::GoTable::find(*file) : nullptr;
  if (!table) return;
  for (const auto& [offset, vma] : places_in(file->segments())) table->at(vma);
}

}  // namespace locus::fuzz
