#include "base/output_file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "base/text.h"

namespace locus {
namespace {

constexpr int kMostLinks = 40;

// With its last slash, or empty.
std::string directory_part(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

bool is_one_file(const struct stat& one, const struct stat& other) {
  return one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

bool is_in_proc(const std::string& path) {
  struct statfs system {};
  return statfs((directory_part(path) + ".").c_str(), &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

// In a user namespace, what root has put in /dev seems to be a stranger's.
bool is_a_strangers(const std::string& path, const struct stat& status) {
  return status.st_uid != 0 && status.st_uid != geteuid() && directory_part(path) != "/dev/";
}

// Another user's link could lead to a disk, and another user's FIFO would hand them the output.
Failure planted(const std::string& path, const struct stat& status) {
  return fail(
      "will not write to {}, which is a link or a FIFO and belongs to user {}\nName another place with -o "
      "FILE",
      path, status.st_uid);
}

Failure taken_by_recorder(const std::string& path) {
  return fail("another recorder is writing {}\nName another place with -o FILE; %p in it stands for the PID",
              path);
}

}  // namespace

Failure OutputFile::unwritable() const {
  Failure failure = fail_errno("cannot write {}", name_);
  if (failure.value().code != EMFILE) failure.value().message += "\nName another place with -o FILE";
  return failure;
}

Result<OutputFile> OutputFile::prepare(const std::string& path, Use use, unsigned mode) {
  OutputFile output(path, use);
  LOCUS_TRY(output.open_or_draft(mode));
  return output;
}

Result<void> OutputFile::open_or_draft(unsigned mode) {
  struct stat status {};
  for (int links = 0; lstat(target_.c_str(), &status) == 0; ++links) {
    if (S_ISREG(status.st_mode)) {
      if (access(target_.c_str(), W_OK) != 0) return unwritable();
      if (use_ == Use::growing) return open_stream(target_, O_TRUNC | O_NOFOLLOW);
      LOCUS_TRY(create_draft(use_ == Use::whole ? 0600 : mode));
      if (use_ == Use::whole) fchmod(file_.get(), status.st_mode & 0777U);
      return {};
    }
    if (!S_ISLNK(status.st_mode)) {
      const UniqueFd handle(open(target_.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
      if (!handle || fstat(handle.get(), &status) != 0) return unwritable();
      if (S_ISREG(status.st_mode)) return fail("{} was replaced while locus opened it", name_);
      // Only root can make a device, and a terminal belongs to whoever sits at it.
      if (!S_ISFIFO(status.st_mode)) return open_stream(target_, O_NOFOLLOW);
      return is_a_strangers(target_, status) ? planted(target_, status) : open_stream(target_, O_NOFOLLOW);
    }
    if (is_in_proc(target_)) return open_descriptor();
    if (is_a_strangers(target_, status)) {
      struct stat behind {};
      if (stat(target_.c_str(), &behind) == 0 && !S_ISREG(behind.st_mode)) return planted(target_, status);
      return create_draft(mode);
    }
    errno = ELOOP;
    if (links == kMostLinks) return unwritable();
    LOCUS_ASSIGN(const std::string next, read_link(target_));
    target_ = (next.substr(0, 1) == "/" ? "" : directory_part(target_)) + next;
  }
  if (errno != ENOENT || base_name(target_).empty()) return unwritable();
  return create_draft(mode);
}

// One of our own is shared and not opened again, which keeps its position and works for a socket.
Result<void> OutputFile::open_descriptor() {
  struct stat directory {};
  struct stat own {};
  const std::optional<int> number = parse_number<int>(base_name(target_));
  if (!number || stat((directory_part(target_) + ".").c_str(), &directory) != 0 ||
      stat("/proc/self/fd", &own) != 0 || !is_one_file(directory, own))
    return open_stream(target_, O_APPEND);
  // Those that close on exec were opened by locus, and not handed to it.
  errno = EBADF;
  if (fcntl(*number, F_GETFD) != 0 || (fcntl(*number, F_GETFL) & O_ACCMODE) == O_RDONLY) return unwritable();
  file_.reset(fcntl(*number, F_DUPFD_CLOEXEC, 0));
  return file_ ? Result<void>() : unwritable();
}

Result<void> OutputFile::open_stream(const std::string& path, int flags) {
  // A FIFO with no reader would hold a recorder here, with its signals blocked.
  const int waiting = use_ == Use::recording ? O_NONBLOCK : 0;
  file_.reset(open(path.c_str(), O_WRONLY | O_NOCTTY | O_CLOEXEC | flags | waiting));
  return file_ && fcntl(file_.get(), F_SETFL, flags & O_APPEND) == 0 ? Result<void>() : unwritable();
}

Result<void> OutputFile::create_draft(unsigned mode) {
  if (use_ == Use::recording) LOCUS_TRY(claim_for_recording(mode));
  if (!draft_) {
    draft_.emplace(Draft::name_beside(target_));
    file_.reset(open(draft_->path().c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
    if (!file_) return unwritable();
  }
  if (use_ != Use::recording) return {};

  mark_as_being_written(file_);
  if (const auto earlier = open_regular_file(target_); earlier && is_being_written(*earlier))
    return taken_by_recorder(name_);
  struct stat status {};
  if (lstat((target_ + ".old").c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
      access(target_.c_str(), F_OK) == 0) {
    return fail(
        "cannot keep the earlier {0} as {0}.old, which is a directory\nName another place with -o FILE",
        target_);
  }
  return {};
}

// All recorders of one target ask for the same draft, and the lock on it moves with it to the target. So
// at every moment the first one holds either of the two. This leaves no draft if that name cannot be had.
Result<void> OutputFile::claim_for_recording(unsigned mode) {
  constexpr int kAttempts = 8;
  const std::string name = fmt::format("{}.locus-{:x}", directory_part(target_),
                                       std::hash<std::string_view>()(base_name(target_)));
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    UniqueFd file(open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
    const bool is_new = static_cast<bool>(file);
    if (!is_new && errno != EEXIST) return unwritable();
    if (!is_new) file.reset(open(name.c_str(), O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    if (!file) continue;
    if (flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return taken_by_recorder(name_);
    struct stat held {};
    struct stat named {};
    if (fstat(file.get(), &held) != 0 || lstat(name.c_str(), &named) != 0 || !is_one_file(held, named))
      continue;
    if (is_new) {
      file_ = std::move(file);
      draft_.emplace(name);
      break;
    }
    unlink(name.c_str());  // left by a recorder that was killed
  }
  return {};
}

Result<void> OutputFile::put_in_place() {
  if (!draft_) return {};
  if (use_ == Use::recording && rename(target_.c_str(), (target_ + ".old").c_str()) != 0 && errno != ENOENT)
    return fail_errno("cannot keep the earlier {0} as {0}.old", target_);
  if (!draft_->rename_to(target_)) return unwritable();
  draft_.reset();
  return {};
}

Result<void> replace_file(const std::string& path, unsigned mode,
                          const std::function<Result<void>(UniqueFd)>& fill) {
  LOCUS_ASSIGN(OutputFile output, OutputFile::prepare(path, OutputFile::Use::whole, mode));
  LOCUS_TRY(fill(output.take_descriptor()));
  return output.put_in_place();
}

Result<void> create_directory(const std::string& path,
                              const std::function<Result<void>(const std::string&)>& fill) {
  Draft draft(Draft::name_beside(path));
  if (mkdir(draft.path().c_str(), 0777) != 0) return fail_errno("cannot create {}", path);
  LOCUS_TRY(fill(draft.path()));
  if (draft.rename_to(path)) return {};
  const bool is_taken = errno == ENOTEMPTY || errno == EEXIST || errno == ENOTDIR;
  return is_taken ? fail("{} is there already; remove it, or name a new directory", path)
                  : fail_errno("cannot create {}", path);
}

bool is_standard_output(const std::string& path) {
  struct stat named {};
  struct stat out {};
  return stat(path.c_str(), &named) == 0 && fstat(STDOUT_FILENO, &out) == 0 && is_one_file(named, out) &&
         !S_ISCHR(out.st_mode);
}

void mark_as_being_written(const UniqueFd& file) { flock(file.get(), LOCK_EX | LOCK_NB); }

bool is_being_written(const UniqueFd& file) {
  if (flock(file.get(), LOCK_SH | LOCK_NB) != 0) return errno == EWOULDBLOCK;
  flock(file.get(), LOCK_UN);
  return false;
}

}  // namespace locus
