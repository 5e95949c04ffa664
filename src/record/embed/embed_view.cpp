#include "record/embed/embed_view.h"

#include "base/reach.h"

namespace locus::record {

Result<std::shared_ptr<const ProcessView>> ProcessView::of(const process::Sighted& thread) {
  const std::string home = fmt::format("/proc/{}/", thread.tid);
  auto view = std::make_shared<ProcessView>();
  LOCUS_ASSIGN(view->root_, RootDir::open(home + "root"));
  LOCUS_ASSIGN(const std::string root, read_link(home + "root"));
  LOCUS_ASSIGN(const std::string directory, read_link(home + "cwd"));
  view->directory_ = directory.starts_with(root) ? directory.substr(root.size()) : directory;
  // Last, so that all of the above is not of a more privileged program that it has started since.
  LOCUS_ASSIGN(view->credentials_, process::read_confirmed_credentials(thread));
  return view;
}

Result<symbolize::SourceFile> ProcessView::read_source(const std::string& path) const {
  // Any text will do as source, so our own user's files must not be on offer.
  if (!can_act_as(credentials_)) return fail("locus may not read files as user {}", user());
  const std::string whole = path.starts_with('/') ? path : directory_ + "/" + path;
  LOCUS_ASSIGN(const UniqueFd file, open_within_reach(*root_, credentials_, whole));
  return symbolize::read_source_file(file, path);
}

uint64_t ProcessView::modification_time_ns(const std::string& path) const {
  const auto file = root_->locate_promptly(path);
  return file ? symbolize::modification_time_ns(*file) : 0;
}

}  // namespace locus::record
