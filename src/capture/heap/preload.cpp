#include "capture/heap/preload.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <random>

#include "base/clock.h"

// The library, compiled. The build writes the file that defines these.
extern "C" const unsigned char locus_shim_object[];
extern "C" const unsigned locus_shim_object_size;

namespace locus::capture {
namespace {

// The file stays, since the command may outlive locus and start more programs. Its name follows its content.
Result<std::string> install_library_in(const std::string& parent) {
  const std::string_view content(reinterpret_cast<const char*>(locus_shim_object), locus_shim_object_size);
  const std::string directory = fmt::format("{}/locus-{}", parent, geteuid());
  if (mkdir(directory.c_str(), 0755) == 0) chmod(directory.c_str(), 0755);
  struct stat status {};
  struct statvfs mount {};
  if (lstat(directory.c_str(), &status) != 0 || statvfs(directory.c_str(), &mount) != 0)
    return fail_errno("cannot create {}", directory);
  if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || (status.st_mode & 022U) != 0)
    return fail("{} is not a directory of this user's alone", directory);
  if ((mount.f_flag & ST_NOEXEC) != 0) return fail("{} is mounted with noexec", parent);

  std::string path =
      fmt::format("{}/liblocus-alloc-{:x}.so", directory, std::hash<std::string_view>()(content));
  if (read_file(path) == content) return path;
  std::string draft = path + ".XXXXXX";
  const UniqueFd file(mkostemp(draft.data(), O_CLOEXEC));
  if (file && write_all(file.get(), content) && fchmod(file.get(), 0755) == 0 &&
      rename(draft.c_str(), path.c_str()) == 0)
    return path;
  const Failure failure = fail_errno("cannot write {}", path);
  unlink(draft.c_str());
  return failure;
}

Result<std::string> install_library() {
  std::vector<std::string> parents = {"/tmp", "/var/tmp", "/dev/shm"};
  // LD_PRELOAD has no way to quote.
  if (const char* chosen = std::getenv("TMPDIR");
      chosen != nullptr && chosen[0] == '/' &&
      std::string_view(chosen).find_first_of(": $") == std::string_view::npos)
    parents.insert(parents.begin(), chosen);
  for (const std::string& parent : parents) {
    if (auto path = install_library_in(parent)) return path;
  }
  return fail("--alloc needs a place for its library: {}\nSet TMPDIR to a directory that allows programs",
              install_library_in(parents[0]).error().message);
}

std::string prepended(const char* variable, std::string_view value) {
  const char* old = std::getenv(variable);
  return fmt::format("{}={}{}{}", variable, value, old != nullptr ? ":" : "", old != nullptr ? old : "");
}

}  // namespace

Result<std::unique_ptr<Preload>> Preload::create(uint64_t mean) {
  LOCUS_ASSIGN(const std::string library, install_library());
  std::unique_ptr<Preload> preload(new Preload());
  // Sealed, so that no program can shrink it under us.
  preload->file_.reset(memfd_create("locus-alloc", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  const int file = preload->file_.get();
  void* memory =
      ftruncate(file, sizeof(HeapChannel)) == 0 && fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0
          ? mmap(nullptr, sizeof(HeapChannel), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
          : MAP_FAILED;
  if (memory == MAP_FAILED)
    return fail_errno("cannot create the memory that --alloc shares with the command");
  HeapChannel& channel = *(preload->channel_ = static_cast<HeapChannel*>(memory));
  struct stat pids {};
  stat("/proc/self/ns/pid", &pids);
  std::random_device random;
  channel.token = uint64_t{random()} << 32U | random() | uint64_t{1} << 63U;
  channel.mean = mean;
  channel.pid_namespace = pids.st_ino;
  channel.heartbeat_ms = static_cast<uint32_t>(now_ns(CLOCK_MONOTONIC) / kMillisecond);
  preload->environment_ = {
      prepended("LD_PRELOAD", library),
      // AddressSanitizer would refuse to run behind another library.
      prepended("ASAN_OPTIONS", "verify_asan_link_order=0"),
      fmt::format("{}={:x} /proc/{}/fd/{}", HEAP_CHANNEL_VARIABLE, channel.token, getpid(), file)};
  return preload;
}

Preload::~Preload() {
  if (channel_ == nullptr) return;
  __atomic_store_n(&channel_->is_closed, 1, __ATOMIC_RELEASE);
  munmap(channel_, sizeof(HeapChannel));
}

}  // namespace locus::capture
