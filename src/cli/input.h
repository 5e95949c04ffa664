// What the commands that read profiles share: their files, where to find names, and filters.
#pragma once

#include "cli/operation_options.h"
#include "store/server/load_server.h"

namespace locus::cli {

class FilterOptions;

class ProfileInput {
 public:
  ProfileInput() = default;
  // For a command that takes these through options of its own.
  ProfileInput(const std::string& file, std::string sysroot, std::vector<std::string> debug_dirs)
      : files_{file}, sysroot_(std::move(sysroot)), debug_dirs_(std::move(debug_dirs)) {}

  // FILE..., --since, --until, where to find names, and how to reach a server.
  void add_options(std::vector<Option>& options);
  // Reads profiles, directories of them and perf.data files as one profile, which has at least one recording.
  Result<profile::Profile> load() { return load(paths()); }
  Result<profile::Profile> load(const std::vector<std::string>& inputs);
  // The same with a filter and a summary. See store::Request for `sums`.
  Result<store::Loaded> load(const std::vector<std::string>& inputs, const FilterOptions& filter,
                             std::optional<store::Sums> sums = {});
  // Otherwise the parts of a rotating recording are read as one recording.
  void keep_parts_apart() { joins_parts_ = false; }
  // Otherwise the events live and peak take the place of the frees that they are made of.
  void keep_stored_events() { derives_heap_ = false; }
  // From then on a server's URL is refused, as `what` cannot be had there.
  void need_files(std::string what) { needs_files_ = std::move(what); }
  void sum_on_server_by(store::Grain grain) { server_.grain = std::move(grain); }
  // Fails if writing to `path` would replace one of the files.
  Result<void> check_output(const std::string& path) const;
  const std::string& sysroot() const { return sysroot_; }
  const std::vector<std::string>& debug_dirs() const { return debug_dirs_; }
  std::vector<std::string> paths() const;

 private:
  Result<store::Window> parse_window() const;
  store::Converters converters() const;

  Result<store::Loaded> load_server(const store::Request& request);

  store::ServerRequest server_;
  std::string needs_files_;
  std::string since_;
  std::string until_;
  std::optional<store::Window> window_;
  bool joins_parts_ = true;
  bool derives_heap_ = true;
  std::vector<std::string> files_;
  std::string sysroot_;
  std::vector<std::string> debug_dirs_;
};

class FilterOptions {
 public:
  void add_options(std::vector<Option>& options);
  // The same without those that reshape stacks, for a command that needs each address whole.
  void add_choosing_options(std::vector<Option>& options);
  // Call it before loading, so that wrong usage shows at once.
  Result<void> parse();
  Result<query::Filtered> apply(profile::Profile& profile) const;
  const query::Filter& filter() const { return filter_; }
  query::Filter& filter() { return filter_; }
  query::Shape shape() const {
    return {no_inline_, !interpreter_frames_, cuts_libraries_ && !library_frames_};
  }
  // For an output that ranks functions. It adds the option that undoes this.
  Option cut_libraries();
  void keep_library_frames() { library_frames_ = true; }
  // For an output that has every frame.
  FilterOptions& keep_dispatch_frames() {
    interpreter_frames_ = true;
    return *this;
  }

 private:
  query::Filter filter_;
  OperationOptions operations_;
  std::vector<std::string> pids_;
  std::vector<std::string> tids_;
  std::vector<std::string> cpus_;
  std::vector<std::string> labels_;
  std::string from_;
  std::string to_;
  bool no_inline_ = false;
  bool interpreter_frames_ = false;
  bool cuts_libraries_ = false;
  bool library_frames_ = false;
};

// For an output with no summary of its own.
void tell_of(const query::Filtered& filtered);
// The part of that about patterns: those that match nothing, and names that were not given in full.
void tell_of(const std::vector<query::Match>& matches);

// From "KEY=VALUE".
Result<profile::Label> parse_label(const std::string& text);

// The width to fit text into: $COLUMNS, else the terminal's if stdout is one, else no limit.
size_t output_width();

}  // namespace locus::cli
