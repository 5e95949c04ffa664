// locus import: a perf.data in, a profile out.
#include "record/import.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/output_file.h"
#include "base/text.h"
#include "cli/command.h"

namespace locus::cli {
namespace {

class ImportCommand final : public Command {
 public:
  std::vector<Option> options() override {
    return {{"PERF_DATA", &input_, "", "A recording of perf or simpleperf; - is stdin", {}, true},
            {"-o,--output", &output_, "FILE", "The profile to write"},
            {"--sysroot", &options_.sysroot, "DIR", "A copy of the recorded machine's files"},
            {"--debug-dir", &options_.debug_dirs, "DIR", "Also look for debug files in DIR"},
            {"--vmlinux", &options_.vmlinux, "FILE", "The recorded kernel, for its names and lines"}};
  }

  Result<int> run() override {
    if (output_ == "-") return usage_error("-o needs a file; 'locus export' writes a perf.data to stdout");
    if (output_is_input()) return usage_error(fmt::format("{} is the input; choose another output", output_));
    options_.warn = print_warning;
    record::Tally tally;
    LOCUS_TRY(replace_file(output_, S_IRUSR | S_IWUSR, [&](UniqueFd file) -> Result<void> {
      profile::Writer writer(std::move(file), output_);
      LOCUS_ASSIGN(tally, record::import_perf_data(input_, writer, options_));
      return {};
    }));
    const uint64_t lost = tally.counters.lost;
    print_message(fmt::format("imported {} samples{} into {}", with_commas(tally.samples),
                              lost != 0 ? fmt::format(" ({} lost)", with_commas(lost)) : "", output_));
    return 0;
  }

 private:
  bool output_is_input() const {
    struct stat input {};
    struct stat output {};
    const int status = input_ == "-" ? fstat(STDIN_FILENO, &input) : stat(input_.c_str(), &input);
    return status == 0 && stat(output_.c_str(), &output) == 0 && S_ISREG(output.st_mode) &&
           input.st_dev == output.st_dev && input.st_ino == output.st_ino;
  }

  std::string input_;
  std::string output_ = kDefaultProfile;
  record::ImportOptions options_;
};

const Registration kImport({"import", 45, "Turn a perf.data into a profile", R"(Examples:
  locus import perf.data
  perf record --call-graph dwarf -o - ./program | locus import -
  locus import board.data --sysroot board-root/ -o board.locus

Names come only from the very files that were recorded: found by build ID in the sysroot, on this
machine or in perf's cache (~/.debug); or, with no build ID, by inode or in the sysroot.)",
                            [] { return std::make_unique<ImportCommand>(); }});

}  // namespace
}  // namespace locus::cli
