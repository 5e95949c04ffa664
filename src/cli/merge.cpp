// locus merge: several profiles as one file.
#include "base/output_file.h"
#include "base/text.h"
#include "cli/input.h"
#include "output/layout.h"
#include "profile/write_profile.h"

namespace locus::cli {
namespace {

class MergeCommand : public Command {
 public:
  std::vector<Option> options() override {
    std::vector<Option> options = {{"-o,--output", &output_, "OUT", "The profile to write"}};
    input_.add_options(options);
    filter_.add_choosing_options(options);
    return options;
  }

  Result<int> run() override {
    LOCUS_TRY(filter_.parse());
    input_.keep_stored_events();
    input_.need_files("locus merge");
    LOCUS_ASSIGN(const store::Loaded loaded, input_.load(input_.paths(), filter_.keep_dispatch_frames()));
    const profile::Profile& profile = loaded.profile;
    tell_of(loaded.summary.filtered.matches);
    LOCUS_TRY(replace_file(output_, 0600, [&](UniqueFd file) {
      return profile::write_profile(profile, std::move(file), output_);
    }));
    print_message(
        fmt::format("wrote {} of {} to {}", output::count_of(profile.samples.size(), "sample", "samples"),
                    output::count_of(profile.recordings.size(), "recording", "recordings"), output_));
    return 0;
  }

 private:
  ProfileInput input_;
  FilterOptions filter_;
  std::string output_ = "merged.locus";
};

const Registration kMerge({"merge", 60, "Write several profiles as one", R"(Examples:
  locus merge rank-*.locus -o job.locus
  locus merge prod.locus --debug-dir debug/ -o named.locus    store names that were missing
  locus merge profiles/ --since 03:12 --until 03:13 -o slow.locus

Images are matched by build ID or content. Recordings and their processes stay apart.)",
                           [] { return std::make_unique<MergeCommand>(); }});

}  // namespace
}  // namespace locus::cli
