// locus export: a profile in the formats of other tools.
#include <unistd.h>

#include <algorithm>
#include <array>

#include "cli/input.h"
#include "output/export/exports.h"
#include "output/html/svg.h"

namespace locus::cli {
namespace {

struct ExportFormat {
  const char* name;
  // None for a format that is a directory.
  Result<void> (*write)(const profile::Profile&, output::Sink&);
  bool is_text = true;
};

constexpr std::array kExportFormats = {
    ExportFormat{"jsonl", output::export_jsonl},     ExportFormat{"folded", output::export_folded},
    ExportFormat{"offsets", output::export_offsets}, ExportFormat{"pprof", output::export_pprof, false},
    ExportFormat{"firefox", output::export_firefox}, ExportFormat{"callgrind", output::export_callgrind},
    ExportFormat{"hpctoolkit", nullptr, false},      ExportFormat{"svg", output::export_svg},
};

class ExportCommand : public Command {
 public:
  std::vector<Option> options() override {
    std::vector<Option> options = {{"--format", &format_, "FORMAT", "What to write", {}, true},
                                   {"-o,--output", &output_, "OUT", "Where to write it (default: stdout)"}};
    for (const ExportFormat& format : kExportFormats) options.front().choices.emplace_back(format.name);
    input_.add_options(options);
    filter_.add_options(options);
    return options;
  }

  Result<int> run() override {
    const ExportFormat& format =
        *std::find_if(kExportFormats.begin(), kExportFormats.end(),
                      [&](const ExportFormat& each) { return each.name == format_; });
    const bool to_stdout = output_.empty() || output_ == "-";
    if (to_stdout && !format.is_text && (format.write == nullptr || isatty(STDOUT_FILENO))) {
      return usage_error(fmt::format("the {} format is {}: name it with -o", format_,
                                     format.write ? "a binary file" : "a directory"));
    }
    LOCUS_TRY(filter_.parse());
    LOCUS_TRY(input_.check_output(output_));
    LOCUS_ASSIGN(profile::Profile profile, input_.load());
    LOCUS_TRY(filter_.apply(profile));
    if (profile.samples.empty()) print_warning("the profile has no samples");
    LOCUS_TRY(format.write == nullptr ? output::export_hpctoolkit(profile, output_)
                                      : output::write_output(output_, [&](output::Sink& out) {
                                          return format.write(profile, out);
                                        }));
    return 0;
  }

 private:
  ProfileInput input_;
  FilterOptions filter_;
  std::string format_;
  std::string output_;
};

const Registration kExport({"export", 40, "Write a profile in another tool's format", R"(Examples:
  locus export --format svg -o flame.svg
  locus export --format jsonl --comm cc1plus | jq -r '.frames[0].function'
  locus export perf.data --format pprof -o cpu.pb.gz

Formats:
  jsonl       one sample a line, with its whole stack
  folded      one stack a line with its count, for flame graphs
  svg         a plain flame graph
  offsets     every sampled offset of each image, tab-separated
  pprof       for 'go tool pprof' and the services that take it
  firefox     for the Firefox Profiler
  callgrind   for KCachegrind and callgrind_annotate
  hpctoolkit  a measurement directory for hpcprof)",
                            [] { return std::make_unique<ExportCommand>(); }});

}  // namespace
}  // namespace locus::cli
