#include "output/pgo/llvm_sample.h"

#include <algorithm>

#include "output/layout.h"
#include "output/pgo/blocks.h"
#include "output/pgo/sample_tree.h"
#include "query/metric.h"
#include "query/symbols.h"
#include "symbolize/function_code.h"

namespace locus::output {
namespace {

constexpr std::string_view kDebugFlags = "-gline-tables-only -fdebug-info-for-profiling";

// The samples taken in one file.
struct SampledBinary {
  const profile::Image* image = nullptr;
  uint64_t count = 0;
  std::map<FileOffset, uint64_t> samples;
};

// Of the first event that measures running. The hottest comes first, and the system's libraries last.
Result<std::vector<SampledBinary>> find_binaries(const profile::Profile& profile) {
  const query::MetricTable table = query::find_metrics(profile);
  const auto metric = std::ranges::find_if(table.metrics, [](const query::Metric& each) {
    return each.amount.samples > 0 && !each.is_interval && each.unit != profile::Unit::bytes;
  });
  std::map<std::string, SampledBinary> by_build;
  for (const profile::Sample& sample : profile.samples) {
    if (table.metrics.begin() + table.of_event[sample.event] != metric || sample.stack == profile::kNone)
      continue;
    const profile::Location& leaf = profile.locations[profile.stacks[sample.stack].location];
    if (leaf.image == profile::kNone || profile.images[leaf.image].kind != profile::ImageKind::file ||
        leaf.is_return_address)
      continue;
    SampledBinary& binary = by_build[query::identity_of(profile.images[leaf.image])];
    binary.image = &profile.images[leaf.image];
    binary.count += sample.count;
    binary.samples[leaf.offset] += sample.count;
  }
  if (by_build.empty()) return fail("no CPU sample was taken in a program or a library");
  std::vector<SampledBinary> binaries;
  binaries.reserve(by_build.size());
  for (auto& entry : by_build) binaries.push_back(std::move(entry.second));
  std::ranges::stable_sort(binaries, std::greater(), [](const SampledBinary& each) {
    return std::pair(!each.image->path.starts_with("/usr/lib") && !each.image->path.starts_with("/lib"),
                     each.count);
  });
  return binaries;
}

// Moves its samples to the front.
Result<symbolize::ImageFile> open_binary(const profile::Profile& profile,
                                         std::vector<SampledBinary>& binaries, const ExportOptions& options) {
  if (options.binary.empty()) {
    LOCUS_ASSIGN(const auto finder,
                 symbolize::ImageFinder::create({options.sysroot, options.debug_dirs}, profile));
    const std::optional<symbolize::ImageFile> file = finder.find(*binaries[0].image, options.warn);
    if (file && symbolize::has_code(*file->file)) return *file;
    return fail("this format needs the recorded build of {}: name it with --binary", binaries[0].image->path);
  }
  LOCUS_ASSIGN(const auto file, elf::ElfFile::open(options.binary));
  if (!symbolize::has_code(*file))
    return fail("{} has no code: give the program, and its debug file with --debug-dir", options.binary);
  const auto same = std::ranges::find_if(
      binaries, [&](const SampledBinary& each) { return symbolize::is_file_of(*file, *each.image); });
  if (same == binaries.end())
    return fail("no sample was taken in this build of {}; the hottest program is {}", options.binary,
                binaries[0].image->path);
  std::iter_swap(binaries.begin(), same);
  return symbolize::ImageFile::of({file, {.image_path = options.binary, .debug_dirs = options.debug_dirs}},
                                  {file->segments().begin(), file->segments().end()});
}

class BinaryCounter {
 public:
  BinaryCounter(const symbolize::ImageFile& file, const SampledBinary& binary, const Warn& warn)
      : file_(file), binary_(binary), warn_(warn) {}

  Result<void> count() {
    FileOffset done;
    for (const auto& [offset, count] : binary_.samples) {
      const symbolize::SourceAnswer source = file_.namer->as_compiled(offset, warn_);
      if (source.frames.empty() || source.frames.back().first_line == 0) continue;
      described_ += count;
      if (offset < done) continue;
      const std::optional<profile::CodeBlock> code = symbolize::read_function_code(file_, offset, warn_);
      if (!code) continue;
      done = code->offset + code->bytes.size();
      LOCUS_TRY(add_function(*code));
    }
    return {};
  }

  Result<void> check() const {
    const std::string& name = file_.file->name();
    if (!has_rows_ || described_ < binary_.count / 2) {
      const std::string fault = fmt::format(
          "{} lacks the debug data that this format needs, for {} of its samples\nbuild it with {}, and "
          "record again",
          name, format_share(binary_.count - described_, binary_.count), kDebugFlags);
      if (!has_rows_) return fail("{}", fault);
      warn_(fault);
    }
    const std::string_view makers = as_text(file_.file->section_content(".comment").value_or(Bytes()));
    if (!makers.empty() && makers.find("clang") == std::string_view::npos &&
        makers.find("rustc") == std::string_view::npos) {
      warn_(fmt::format(
          "{} was not built by clang, so its blocks of code are not those that clang will look for", name));
    } else if (!has_discriminators_) {
      warn_(fmt::format("{} does not tell apart the blocks within a line; build it with {}", name,
                        kDebugFlags));
    }
    return {};
  }

  const SampleTree& tree() const { return tree_; }

 private:
  Result<void> add_function(const profile::CodeBlock& code) {
    const Vma start = to_vma(file_.segments, code.offset).value_or(Vma());
    LOCUS_ASSIGN(const auto instructions,
                 symbolize::disassemble(*file_.file->arch(), code.mode, code.bytes, start, {}));
    std::map<Vma, uint64_t> samples;
    for (auto at = binary_.samples.lower_bound(code.offset);
         at != binary_.samples.end() && at->first - code.offset < code.bytes.size(); ++at)
      samples[start + (at->first - code.offset)] = at->second;
    for (const auto& [vma, count] : average_over_blocks(instructions, samples)) {
      const symbolize::SourceAnswer source = file_.namer->as_compiled(code.offset + (vma - start), warn_);
      has_rows_ |= tree_.add(source, count, source.entry == vma);
      has_discriminators_ |=
          std::ranges::any_of(source.discriminators, [](uint32_t each) { return each != 0; });
    }
    return {};
  }

  const symbolize::ImageFile& file_;
  const SampledBinary& binary_;
  const Warn& warn_;
  SampleTree tree_;
  uint64_t described_ = 0;  // samples
  bool has_rows_ = false;
  bool has_discriminators_ = false;
};

}  // namespace

Result<void> export_llvm_sample(const profile::Profile& profile, const ExportOptions& options, Sink& out) {
  LOCUS_ASSIGN(std::vector<SampledBinary> binaries, find_binaries(profile));
  LOCUS_ASSIGN(const symbolize::ImageFile file, open_binary(profile, binaries, options));
  BinaryCounter counter(file, binaries[0], options.warn);
  LOCUS_TRY(counter.count());
  LOCUS_TRY(counter.check());
  counter.tree().write(out);
  return {};
}

}  // namespace locus::output
