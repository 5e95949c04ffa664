#include "base/draft.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>

#include "base/clock.h"
#include "base/file.h"

namespace locus {
namespace {

// What the signal handler removes. Drafts nest only as a file in a directory does.
std::array<std::atomic<const char*>, 4> open_drafts;

void replace_open_draft(const char* old, const char* path) {
  for (auto& slot : open_drafts) {
    if (const char* expected = old; slot.compare_exchange_strong(expected, path)) return;
  }
}

// With nothing but system calls, since a signal handler uses it.
void remove_tree(int parent, const char* name) {  // NOLINT(misc-no-recursion): as deep as our own output
  if (unlinkat(parent, name, 0) == 0 || errno != EISDIR) return;
  const UniqueFd directory(openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  alignas(dirent64) std::array<char, 4096> entries{};
  for (ssize_t size = 0; (size = getdents64(directory.get(), entries.data(), entries.size())) > 0;) {
    for (ssize_t at = 0; at < size;) {
      const auto* entry = static_cast<const dirent64*>(static_cast<const void*>(entries.data() + at));
      const std::string_view inner = entry->d_name;
      if (inner != "." && inner != "..") remove_tree(directory.get(), entry->d_name);
      at += entry->d_reclen;
    }
  }
  unlinkat(parent, name, AT_REMOVEDIR);
}

void remove_drafts_and_die(int signal) {
  for (const auto& slot : open_drafts) {
    if (const char* path = slot) remove_tree(AT_FDCWD, path);
  }
  // PID 1 cannot be killed by a signal of its own.
  constexpr int kKilledBase = 128;
  if (getpid() == 1) _exit(kKilledBase + signal);
  raise(signal);
}

}  // namespace

struct Draft::Entry {
  explicit Entry(std::string name) : path(std::move(name)) { replace_open_draft(nullptr, path.c_str()); }
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;
  ~Entry() {
    const int saved = errno;
    if (!is_renamed) remove_tree(AT_FDCWD, path.c_str());
    replace_open_draft(path.c_str(), nullptr);
    errno = saved;
  }

  const std::string path;
  bool is_renamed = false;
};

std::string Draft::name_beside(std::string_view path) {
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  return fmt::format("{}.locus-{}-{:x}", path.substr(0, path.rfind('/') + 1), getpid(), now_ns());
}

Draft::Draft(std::string path) : entry_(std::make_unique<Entry>(std::move(path))) {}
Draft::Draft(Draft&&) noexcept = default;
Draft& Draft::operator=(Draft&&) noexcept = default;
Draft::~Draft() = default;

const std::string& Draft::path() const { return entry_->path; }

bool Draft::rename_to(const std::string& path) {
  if (rename(entry_->path.c_str(), path.c_str()) != 0) return false;
  entry_->is_renamed = true;
  entry_ = nullptr;
  return true;
}

void install_draft_guard() {
  struct sigaction action {};
  action.sa_handler = remove_drafts_and_die;
  action.sa_flags = static_cast<int>(SA_RESETHAND);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGXFSZ}) {
    struct sigaction earlier {};
    if (sigaction(signal, nullptr, &earlier) == 0 && earlier.sa_handler == SIG_DFL)
      sigaction(signal, &action, nullptr);
  }
}

}  // namespace locus
