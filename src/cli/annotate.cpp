// locus annotate: one function's source and code, with the share of each line and instruction.
#include "cli/input.h"
#include "output/annotate/annotation.h"

namespace locus::cli {
namespace {

class AnnotateCommand : public Command {
 public:
  std::vector<Option> options() override {
    std::vector<Option> options = {
        {"FUNCTION",
         &function_,
         "",
         "A name as a report shows it, or a part of one; IMAGE:NAME for one image's",
         {},
         true},
        {"--source-dir", &options_.source_dirs, "DIR", "Look here first for source files"},
        {"--no-source", &no_source_, "", "Read no source files"},
        {"--no-code", &no_code_, "", "Show only lines; needs neither the binary nor objdump"},
        {"--full", &options_.full, "", "In long functions, also show what is far from any sample"},
        {"--syntax", &syntax_, "SYNTAX", "How to write x86 code", {"att", "intel"}},
        {"--objdump", &options_.disassembler.program, "PROGRAM", "The GNU or LLVM objdump to run"},
        {"--format", &format_, "FORMAT", "How to write it", {"text", "json"}}};
    input_.add_options(options);
    filter_.add_choosing_options(options);
    return options;
  }

  Result<int> run() override {
    LOCUS_TRY(filter_.parse());
    LOCUS_ASSIGN(options_.function, option_value("FUNCTION", query::parse_pattern(function_)));
    options_.with_source = !no_source_;
    options_.with_code = !no_code_;
    options_.disassembler.intel_syntax = syntax_ == "intel";
    options_.search = {input_.sysroot(), input_.debug_dirs()};
    options_.width = output_width();
    LOCUS_ASSIGN(const store::Loaded loaded, input_.load(input_.paths(), filter_.keep_dispatch_frames()));
    tell_of(loaded.summary.filtered.matches);
    LOCUS_ASSIGN(const output::Annotation annotation,
                 output::annotate(loaded.profile, options_, print_warning));
    LOCUS_TRY(output::write_output("-", [&](output::Sink& out) -> Result<void> {
      if (format_ == "text") output::write_annotation_text(annotation, options_, out);
      if (format_ == "json") output::write_annotation_json(annotation, out);
      return {};
    }));
    return 0;
  }

 private:
  ProfileInput input_;
  FilterOptions filter_;
  output::AnnotateOptions options_;
  std::string function_;
  std::string format_ = "text";
  std::string syntax_ = "att";
  bool no_source_ = false;
  bool no_code_ = false;
};

const Registration kAnnotate({"annotate", 24,
                              "Show a function's source and code, with the share of each line", R"(Examples:
  locus annotate parse                      parse() in profile.locus
  locus annotate libc.so.6:memcpy run.locus
  locus annotate 'sqlite3+0x1a2b0'          a function with no symbol
  locus annotate parse --source-dir ~/src/app

Shares are of the function's samples. To annotate generated code, or on another machine, record with --embed.)",
                              [] { return std::make_unique<AnnotateCommand>(); }});

}  // namespace
}  // namespace locus::cli
