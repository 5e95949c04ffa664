// What `locus top` shows, and how keys change it. It does no I/O.
#pragma once

#include <deque>
#include <optional>

#include "output/top/terminal.h"
#include "query/operations.h"
#include "query/rows.h"

namespace locus::output {

class LiveView {
 public:
  LiveView(std::string target, uint64_t window_ns, bool by_process, query::Operations operations)
      : target_(std::move(target)),
        window_ns_(window_ns),
        operations_(std::move(operations)),
        page_{.by_process = by_process} {}

  // Takes the samples out of the profile, and forgets those that have left the window.
  void take_samples(profile::Profile& profile);
  // Before a profile that does not continue the last one.
  void forget_samples() { recent_.clear(); }
  void press(char key);
  bool is_paused() const { return paused_; }
  // Works out the rows anew. The profile is as take_samples() left it, before and after.
  void refresh(profile::Profile& profile);

  // A full screen, with the selection, a `notice` and the keys.
  std::vector<ScreenLine> screen(ScreenSize size, const std::string& notice) const;
  // The heading and the first rows alone.
  std::string plain_text(size_t columns) const;

 private:
  // What a row stands for, in terms that outlast a profile.
  struct Subject {
    std::string name;
    std::string home;  // a function's image
    int32_t pid = 0;

    bool operator==(const Subject&) const = default;
  };
  struct Entry {
    Subject subject;
    uint32_t depth = 0;
    query::Amount self;
    query::Amount total;
  };
  struct Page {
    bool by_process = false;
    std::optional<Subject> process;  // only its samples
    std::optional<Subject> callee;   // its callers, in place of all functions
    size_t cursor = 0;
    // Once the user has moved the cursor, it stays with its row while rows change places.
    std::optional<Subject> chosen;
  };

  void move_cursor(int step);
  void open_selected();
  void apply_operations(profile::Profile& profile);
  void list_entries(const profile::Profile& profile);
  std::vector<ScreenLine> heading(size_t columns) const;
  std::string entry_line(const Entry& entry, size_t columns) const;

  std::string target_;
  uint64_t window_ns_;
  query::Operations operations_;
  std::deque<profile::Sample> recent_;
  Page page_;
  std::vector<Page> earlier_pages_;
  size_t event_ = 0;
  bool by_total_ = false;
  bool paused_ = false;

  // As of the last refresh.
  std::vector<Entry> entries_;
  std::vector<std::string> remarks_;  // on what the operations matched
  query::Metric metric_;
  size_t event_count_ = 1;
  uint64_t span_ns_ = 0;
  uint64_t lost_ = 0;
};

}  // namespace locus::output
