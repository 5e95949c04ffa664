#include "process/identity.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "process/mapping_path.h"
#include "process/proc_fs.h"

namespace locus::process {
namespace {

// The numbers on one line of /proc/PID/status.
template <typename T>
std::vector<T> status_numbers(std::string_view status, std::string_view key, int base = 10) {
  std::vector<T> numbers;
  for (std::string_view line : split(status, '\n')) {
    if (take_word(line) != key) continue;
    while (const auto number = parse_number<T>(take_word(line), base)) numbers.push_back(*number);
  }
  return numbers;
}

}  // namespace

Result<uint64_t> read_start_time(int32_t id) {
  LOCUS_ASSIGN(const Account account, read_account(id));
  const uint64_t since_boot = ticks_to_ns(account.start_ticks);
  // In this order, a delay between the two can only make the result earlier.
  const uint64_t awake = now_ns();
  const uint64_t boot_time = now_ns(CLOCK_BOOTTIME);
  // /proc gives it on our own CLOCK_BOOTTIME, which sleep and a time namespace move either way.
  const uint64_t age = boot_time - since_boot;
  return awake - std::min(awake, age);
}

Result<void> confirm(const Sighted& thread) {
  const std::string root = read_link(fmt::format("/proc/{}/root", thread.tid)).value_or("");
  LOCUS_ASSIGN(const std::string running, read_link(fmt::format("/proc/{}/exe", thread.tid)));
  const std::string_view file = without_deleted_suffix(running);
  if (file != thread.program && file != root + thread.program) return fail("it runs another program now");
  LOCUS_ASSIGN(const uint64_t start, read_start_time(thread.tid));
  if (start > thread.time) return fail("its PID is another process's now");
  return {};
}

Result<Credentials> read_credentials(int32_t id) {
  LOCUS_ASSIGN(const std::string status, read_file(fmt::format("/proc/{}/status", id)));
  // Real, effective, saved, and for files.
  const auto users = status_numbers<uid_t>(status, "Uid:");
  const auto groups = status_numbers<gid_t>(status, "Gid:");
  const auto capabilities = status_numbers<uint64_t>(status, "CapEff:", 16);
  if (users.size() != 4 || groups.size() != 4 || capabilities.empty()) return fail("its user is unknown");
  const size_t which = users[0] == 0 ? 3 : 0;
  Credentials credentials{users[which], groups[which], status_numbers<gid_t>(status, "Groups:")};
  // Those that it has in a user namespace of its own would mean far more in ours.
  if (credentials.user == 0 && read_link(fmt::format("/proc/{}/ns/user", id)).value_or("") ==
                                   read_link("/proc/self/ns/user").value_or("")) {
    constexpr uint32_t kReadAnyFile = 1U << CAP_DAC_OVERRIDE | 1U << CAP_DAC_READ_SEARCH;
    credentials.capabilities = static_cast<uint32_t>(capabilities[0]) & kReadAnyFile;
  }
  return credentials;
}

Result<Credentials> read_confirmed_credentials(const Sighted& thread) {
  LOCUS_ASSIGN(Credentials credentials, read_credentials(thread.tid));
  LOCUS_TRY(confirm(thread));
  return credentials;
}

Result<MemoryFile> MemoryFile::open(int32_t id) {
  UniqueFd file(::open(fmt::format("/proc/{}/mem", id).c_str(), O_RDONLY | O_CLOEXEC));
  if (file) return MemoryFile(std::move(file));
  if (errno == ENOENT) errno = ESRCH;
  if (errno == EACCES) errno = EPERM;
  return fail_errno("cannot read the memory of process {}", id);
}

Result<size_t> MemoryFile::read(RuntimeAddress address, void* buffer, size_t size) const {
  const ssize_t got = pread(file_.get(), buffer, size, static_cast<off_t>(address.value));
  if (got > 0 || size == 0) return static_cast<size_t>(std::max<ssize_t>(got, 0));
  errno = got == 0 ? ESRCH : EFAULT;
  return fail_errno("cannot read the memory of a process");
}

}  // namespace locus::process
