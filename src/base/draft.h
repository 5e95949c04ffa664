// A hidden file or directory that gets its real name once it is ready, and is removed otherwise.
#pragma once

#include <memory>
#include <string>

namespace locus {

// Drafts are for the main thread.
class Draft {
 public:
  // A name beside `path` that nothing else has.
  static std::string name_beside(std::string_view path);

  explicit Draft(std::string path);
  Draft(Draft&&) noexcept;
  Draft& operator=(Draft&&) noexcept;
  ~Draft();

  const std::string& path() const;
  // On failure it sets errno, and is still a draft.
  bool rename_to(const std::string& path);

  struct Entry;

 private:
  std::unique_ptr<Entry> entry_;
};

// After this call, a signal that ends the process removes its drafts first. It is for programs, not
// libraries.
void install_draft_guard();

}  // namespace locus
