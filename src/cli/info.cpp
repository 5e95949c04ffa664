// locus info: what a profile holds, and how good it is.
#include "cli/input.h"
#include "output/summary.h"

namespace locus::cli {
namespace {

class InfoCommand : public Command {
 public:
  std::vector<Option> options() override {
    std::vector<Option> options = {{"--format", &format_, "FORMAT", "How to write it", {"text", "json"}}};
    input_.add_options(options);
    return options;
  }

  Result<int> run() override {
    LOCUS_ASSIGN(const store::Loaded loaded,
                 input_.load(input_.paths(), FilterOptions().keep_dispatch_frames()));
    LOCUS_TRY(output::write_output("-", [&](output::Sink& out) -> Result<void> {
      format_ == "json" ? output::write_info_json(loaded.profile, loaded.summary, out)
                        : output::write_info_text(loaded.profile, loaded.summary, output_width(), out);
      return {};
    }));
    return 0;
  }

 private:
  ProfileInput input_;
  std::string format_ = "text";
};

const Registration kInfo({"info", 30, "Show what a profile holds, and how good it is", R"(Examples:
  locus info                              the recording, its losses, stacks and images
  locus info run.locus --format json      the same and its processes, for scripts)",
                          [] { return std::make_unique<InfoCommand>(); }});

}  // namespace
}  // namespace locus::cli
