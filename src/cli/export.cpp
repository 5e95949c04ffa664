// locus export: a profile in the formats of other tools.
#include <unistd.h>

#include <algorithm>

#include "cli/input.h"
#include "output/export/exports.h"
#include "output/html/svg.h"
#include "output/pgo/llvm_sample.h"

namespace locus::cli {
namespace {

using query::Key;
using Stacks = store::Sums::Stacks;

struct ExportFormat {
  const char* name;
  // None for a format that is a directory.
  Result<void> (*write)(const profile::Profile&, const output::ExportOptions&, output::Sink&);
  // What it needs of samples, if it only adds them up.
  std::optional<store::Sums> sums;
  bool is_text = true;
  // It is about addresses, which dispatch frames have and script frames lack.
  bool keeps_dispatch_frames = false;
};

std::vector<ExportFormat> export_formats() {
  return {
      {"jsonl", output::export_jsonl, std::nullopt, true, true},
      {"folded", output::export_folded, store::Sums{}},
      {"offsets", output::export_offsets, store::Sums{.keys = {Key::address}, .stacks = Stacks::leaves}, true,
       true},
      {"pprof", output::export_pprof,
       store::Sums{.keys = {Key::address, Key::container, Key::host, Key::label}, .by_thread_number = true},
       false},
      {"firefox", output::export_firefox},
      {"callgrind", output::export_callgrind, store::Sums{}},
      {"hpctoolkit", nullptr, std::nullopt, false, true},
      {"llvm-sample", output::export_llvm_sample,
       store::Sums{.keys = {Key::address}, .stacks = Stacks::leaves}, true, true},
      {"svg", output::export_svg, store::Sums{}}};
}

class ExportCommand : public Command {
 public:
  std::vector<Option> options() override {
    std::vector<Option> options = {
        {"--format", &format_, "FORMAT", "What to write", {}, true},
        {"-o,--output", &output_, "OUT", "Where to write it (default: stdout)"},
        {"--weight",
         &weight_,
         "WEIGHT",
         "What a stack's number is (default: samples for a clock, else the sum of periods)",
         {"samples", "period"}},
        {"--binary", &binary_, "FILE",
         "For llvm-sample: the program or library, with its debug data (default: the hottest program)"}};
    for (const ExportFormat& format : formats_) options.front().choices.emplace_back(format.name);
    input_.add_options(options);
    filter_.add_options(options);
    return options;
  }

  Result<int> run() override {
    const ExportFormat& format = *std::find_if(
        formats_.begin(), formats_.end(), [&](const ExportFormat& each) { return each.name == format_; });
    const bool to_stdout = output_.empty() || output_ == "-";
    if (to_stdout && !format.is_text && (format.write == nullptr || isatty(STDOUT_FILENO))) {
      return usage_error(fmt::format("the {} format is {}: name it with -o", format_,
                                     format.write ? "a binary file" : "a directory"));
    }
    if (!binary_.empty() && format_ != "llvm-sample")
      return usage_error("--binary is for --format llvm-sample");
    if (format.write == nullptr) input_.need_files("this format");
    LOCUS_TRY(filter_.parse());
    if (format.keeps_dispatch_frames) filter_.keep_dispatch_frames();
    LOCUS_TRY(input_.check_output(output_));
    LOCUS_ASSIGN(const store::Loaded loaded, input_.load(input_.paths(), filter_, format.sums));
    const profile::Profile& profile = loaded.profile;
    tell_of(loaded.summary.filtered);
    output::ExportOptions options{.binary = binary_,
                                  .sysroot = input_.sysroot(),
                                  .debug_dirs = input_.debug_dirs(),
                                  .warn = print_warning};
    if (!weight_.empty())
      options.weighting = weight_ == "samples" ? query::Weighting::samples : query::Weighting::period;
    if (profile.samples.empty()) print_warning("the profile has no samples");
    LOCUS_TRY(format.write == nullptr ? output::export_hpctoolkit(profile, output_)
                                      : output::write_output(output_, [&](output::Sink& out) {
                                          return format.write(profile, options, out);
                                        }));
    return 0;
  }

 private:
  const std::vector<ExportFormat> formats_ = export_formats();
  ProfileInput input_;
  FilterOptions filter_;
  std::string format_;
  std::string output_;
  std::string weight_;
  std::string binary_;
};

const Registration kExport({"export", 40, "Write a profile in another tool's format", R"(Examples:
  locus export --format svg -o flame.svg
  locus export --format jsonl --comm cc1plus | jq -r '.frames[0].function'
  locus export perf.data --format pprof -o cpu.pb.gz

Formats:
  jsonl       one sample a line, with its whole stack
  folded      one stack a line with its weight, for flame graphs
  svg         a plain flame graph
  offsets     every sampled offset of each image, tab-separated
  pprof       for 'go tool pprof' and the services that take it
  firefox     for the Firefox Profiler
  callgrind   for KCachegrind and callgrind_annotate
  llvm-sample for 'clang -fprofile-sample-use'
  hpctoolkit  a measurement directory for hpcprof)",
                            [] { return std::make_unique<ExportCommand>(); }});

}  // namespace
}  // namespace locus::cli
