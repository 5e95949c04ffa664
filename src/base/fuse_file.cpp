#include "base/fuse_file.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <mutex>

#include "base/clock.h"
#include "base/text.h"

namespace locus {
namespace {

constexpr size_t kMostHelpers = 16;
constexpr unsigned kHelperSeconds = 30;

// What a helper writes to its pipe, in one piece.
struct Report {
  bool failed = false;
  bool is_unchanged = false;
  int code = 0;
  std::array<char, 512> message{};
  struct stat original {};
};

bool in_helper = false;
std::mutex helpers_mutex;
std::vector<pid_t> helpers;  // that have not been reaped

dev_t device_of(const char* path) {
  struct stat status {};
  return stat(path, &status) == 0 ? status.st_dev : 0;
}

bool is_same_version(const struct stat& a, const struct stat& b) {
  return a.st_dev == b.st_dev && a.st_ino == b.st_ino && a.st_size == b.st_size &&
         a.st_mtim.tv_sec == b.st_mtim.tv_sec && a.st_mtim.tv_nsec == b.st_mtim.tv_nsec;
}

Result<void> make_copy(const FileCopy::Opener& open, const FileCopy::Copied* earlier, int memory,
                       Report& report) {
  LOCUS_ASSIGN(UniqueFd opened, open());
  const int file = opened.release();  // closing it would be one more thing to wait for
  if (fstat(file, &report.original) != 0) return fail_errno("cannot examine a file on FUSE");
  report.is_unchanged = earlier != nullptr && is_same_version(earlier->original, report.original);
  if (report.is_unchanged) return {};
  const auto size = static_cast<uint64_t>(report.original.st_size);
  if (size > FileCopy::kLargestFile)
    return fail("a file on FUSE is read only up to a size of {}", format_size(FileCopy::kLargestFile));
  std::string block(size_t{1} << 18U, '\0');
  for (uint64_t done = 0; done < size;) {
    LOCUS_ASSIGN(const size_t got, read_at(file, done, block.data(), block.size()));
    if (got == 0) break;
    LOCUS_TRY(write_all(memory, std::string_view(block).substr(0, got)));
    done += got;
  }
  const std::array<timespec, 2> times = {report.original.st_atim, report.original.st_mtim};
  futimens(memory, times.data());
  return {};
}

// A helper that is left behind must not keep events running, or a pipe's reader waiting. It keeps the
// O_PATH descriptors, which are what its opener starts from.
void close_inherited_descriptors(int memory, int report) {
  for (const std::string& name : list_directory("/proc/self/fd").value_or(std::vector<std::string>())) {
    const int fd = parse_number<int>(name).value_or(memory);
    if (fd != memory && fd != report && (fcntl(fd, F_GETFL) & O_PATH) == 0) close(fd);
  }
}

[[noreturn]] void run_helper(const FileCopy::Opener& open, const FileCopy::Copied* earlier, int memory,
                             int pipe) {
  in_helper = true;
  close_inherited_descriptors(memory, pipe);
  sigset_t none;
  sigemptyset(&none);
  signal(SIGALRM, SIG_DFL);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  alarm(kHelperSeconds);

  Report report;
  if (const auto copied = make_copy(open, earlier, memory, report); !copied) {
    report.failed = true;
    report.code = copied.error().code;
    copied.error().message.copy(report.message.data(), report.message.size() - 1);
  }
  _exit(write(pipe, &report, sizeof report) == sizeof report ? 0 : 1);
}

bool becomes_readable(const UniqueFd& pipe, uint64_t timeout_ns) {
  pollfd polled{pipe.get(), POLLIN, 0};
  return TEMP_FAILURE_RETRY(poll(&polled, 1, static_cast<int>(timeout_ns / kMillisecond))) > 0;
}

UniqueFd duplicate(const UniqueFd& file) { return UniqueFd(fcntl(file.get(), F_DUPFD_CLOEXEC, 0)); }

}  // namespace

// statfs() would tell, but it asks the server. Of the file systems that have no block device, only FUSE
// and NFS register a backing device under their own number.
bool is_on_fuse(dev_t device) {
  if (in_helper || major(device) != 0) return false;
  if (access(fmt::format("/sys/class/bdi/0:{}", minor(device)).c_str(), F_OK) != 0) return false;
  static const std::array<dev_t, 2> own = {device_of("/"), device_of("/proc/self/exe")};
  if (std::find(own.begin(), own.end(), device) != own.end()) return false;
  const std::string nfs_volumes = read_file("/proc/fs/nfsfs/volumes").value_or("");
  return nfs_volumes.find(fmt::format(" 0:{} ", minor(device))) == std::string::npos;
}

Result<struct stat> cached_status(const UniqueFd& handle) {
  struct stat status {};
  struct statx cached {};
  if (statx(handle.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &cached) == 0) {
    status.st_mode = cached.stx_mode;
    status.st_dev = makedev(cached.stx_dev_major, cached.stx_dev_minor);
    status.st_ino = cached.stx_ino;
    return status;
  }
  // Old seccomp filters deny statx.
  if ((errno == EPERM || errno == ENOSYS) && fstat(handle.get(), &status) == 0) return status;
  return fail_errno("cannot examine a file");
}

Result<FileCopy> FileCopy::start(const Opener& open, const Copied* earlier) {
  const std::lock_guard lock(helpers_mutex);
  std::erase_if(helpers, [](pid_t helper) { return waitpid(helper, nullptr, WNOHANG) != 0; });
  if (helpers.size() >= kMostHelpers)
    return Failure(Error{"too many files on FUSE have not answered yet", EINPROGRESS});

  FileCopy copy;
  copy.memory_.reset(memfd_create("locus-copy", MFD_CLOEXEC));
  std::array<int, 2> ends{};
  if (!copy.memory_ || pipe2(ends.data(), O_CLOEXEC) != 0) return fail_errno("cannot copy a file on FUSE");
  UniqueFd reader(ends[0]);
  const UniqueFd writer(ends[1]);
  if (earlier != nullptr) copy.earlier_ = duplicate(earlier->file);
  copy.helper_ = fork();
  if (copy.helper_ == 0) run_helper(open, earlier, copy.memory_.get(), writer.get());
  if (copy.helper_ < 0) return fail_errno("cannot start a process to read a file on FUSE");
  helpers.push_back(copy.helper_);
  copy.report_ = std::move(reader);
  return copy;
}

FileCopy::~FileCopy() {
  // While its pipe is silent the helper has not ended, so the PID is still its own.
  if (report_ && !becomes_readable(report_, 0)) kill(helper_, SIGKILL);
}

Result<FileCopy::Copied> FileCopy::wait(uint64_t timeout_ns) {
  if (report_) {
    if (!becomes_readable(report_, timeout_ns))
      return Failure(Error{"its file system (FUSE) had not answered", EINPROGRESS});
    Report report;
    if (read(report_.get(), &report, sizeof report) != sizeof report) {
      outcome_ = Failure(Error{"its file system (FUSE) did not answer in time", ETIMEDOUT});
    } else if (report.failed) {
      outcome_ = Failure(Error{report.message.data(), report.code});
    } else {
      outcome_ = report.original;
      if (report.is_unchanged) memory_ = std::move(earlier_);
    }
    report_.reset();
    earlier_.reset();
  }
  LOCUS_ASSIGN(const struct stat original, outcome_);
  // A description of its own, with its own position.
  LOCUS_ASSIGN(UniqueFd file, reopen_regular_file(memory_, "the copy of a file on FUSE"));
  return Copied{std::move(file), original};
}

}  // namespace locus
