#include "elf/debuginfod.h"

#include <dlfcn.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>

#include "base/clock.h"
#include "base/text.h"

namespace locus::elf {
namespace {

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string download_cache() {
  if (std::string chosen = environment("DEBUGINFOD_CACHE_PATH"); !chosen.empty()) return chosen;
  // libdebuginfod goes on using its older place if that exists.
  if (std::string older = environment("HOME") + "/.debuginfod_client_cache"; access(older.c_str(), F_OK) == 0)
    return older;
  const std::string caches = environment("XDG_CACHE_HOME");
  return (caches.empty() ? environment("HOME") + "/.cache" : caches) + "/debuginfod_client";
}

std::string cached_path(const std::string& build_id) {
  return fmt::format("{}/{}/debuginfo", download_cache(), build_id);
}

// An empty file in the cache means "the server has none". libdebuginfod 0.188 also writes one when it is
// cancelled.
void forget_not_found(const std::string& build_id) {
  const std::string path = cached_path(build_id);
  struct stat status {};
  if (stat(path.c_str(), &status) == 0 && status.st_size == 0) unlink(path.c_str());
}

class DebuginfodClient {
 public:
  // The descriptor is invalid if there is no such file.
  UniqueFd download(const std::string& build_id, const Warn& warn) {
    const std::lock_guard lock(mutex_);
    if (!started_) {
      started_ = true;
      start(warn);
    }
    if (client_ == nullptr || find_ == nullptr || remaining_ == 0) return {};
    deadline_ = now_ns() + remaining_;
    // With a length of 0, the ID is text.
    const int descriptor = find_(client_, build_id.c_str(), 0, nullptr);
    remaining_ = deadline_ - std::min(deadline_, now_ns());
    if (descriptor >= 0) return UniqueFd(descriptor);
    if (remaining_ == 0 || descriptor != -ENOENT) forget_not_found(build_id);
    if (remaining_ == 0) {
      warn(
          "gave up waiting for debuginfod; set LOCUS_DEBUGINFOD_WAIT=5m to wait longer, or unset "
          "DEBUGINFOD_URLS");
    } else if (descriptor != -ENOENT) {
      errno = -descriptor;
      warn(fail_errno("cannot get debug files from the servers in DEBUGINFOD_URLS").value().message);
    }
    return {};
  }

 private:
  using Progress = int (*)(void* client, long done, long total);

  void start(const Warn& warn) {
    if (const std::string wait = environment("LOCUS_DEBUGINFOD_WAIT"); !wait.empty()) {
      const auto parsed = parse_duration(wait);
      if (!parsed) warn(fmt::format("ignoring LOCUS_DEBUGINFOD_WAIT: {}", parsed.error().message));
      remaining_ = parsed.value_or(remaining_);
    }
#if LOCUS_CAN_DLOPEN
    if (void* library = dlopen("libdebuginfod.so.1", RTLD_LAZY | RTLD_LOCAL)) {
      const auto begin = reinterpret_cast<void* (*)()>(dlsym(library, "debuginfod_begin"));
      const auto on_progress =
          reinterpret_cast<void (*)(void*, Progress)>(dlsym(library, "debuginfod_set_progressfn"));
      find_ = reinterpret_cast<decltype(find_)>(dlsym(library, "debuginfod_find_debuginfo"));
      if (begin != nullptr && on_progress != nullptr && find_ != nullptr) client_ = begin();
      // It calls this at least once a second, and gives up when told to.
      if (client_ != nullptr && on_progress != nullptr)
        return on_progress(client_, [](void*, long, long) { return int{now_ns() >= deadline_}; });
    }
    warn("DEBUGINFOD_URLS is set, but libdebuginfod.so.1 cannot be loaded; install libdebuginfod1");
#else
    warn("DEBUGINFOD_URLS is set, but the static locus cannot download debug files");
#endif
  }

  std::mutex mutex_;
  bool started_ = false;
  void* client_ = nullptr;
  int (*find_)(void* client, const char* build_id, int length, char** path) = nullptr;
  uint64_t remaining_ = 10 * kSecond;
  static inline uint64_t deadline_ = 0;
};

}  // namespace

std::shared_ptr<const ElfFile> fetch_debug_file(const std::string& build_id, const Warn& warn) {
  if (build_id.empty() || trim(environment("DEBUGINFOD_URLS")).empty()) return nullptr;
  const std::string cached = cached_path(build_id);
  auto file = ElfFile::open(cached);
  if (!file) {
    static DebuginfodClient client;
    const UniqueFd descriptor = client.download(build_id, warn);
    if (!descriptor) return nullptr;
    file = ElfFile::open(descriptor, cached);
  }
  if (file && (*file)->build_id() == build_id) return *file;
  warn(fmt::format("ignoring what debuginfod gave for build ID {}: {}", build_id,
                   file ? "it is of another build" : file.error().message));
  return nullptr;
}

}  // namespace locus::elf
