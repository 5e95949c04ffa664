#include "capture/ptrace/resumed_call.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>

#include "base/clock.h"
#include "base/text.h"
#include "process/proc_fs.h"

namespace locus::capture {

// What a call does, and where its arguments are.
struct CallForm {
  enum class Does : uint8_t { read, write, receive, send, get_random, copy, accept, wait };
  // For a transfer: a buffer and a size, an array of those, a msghdr, or a size alone. For a wait: its
  // timeout.
  enum class Takes : uint8_t { nothing, buffer, vector, message, size, milliseconds, timespec, timespec64 };

  uint16_t x86_64;
  uint16_t x86_32;
  Does does;
  Takes takes;
  uint8_t argument = 1;
  int timeout_result = -EAGAIN;
};

namespace {

using Does = CallForm::Does;
using Takes = CallForm::Takes;
using Pieces = std::deque<ResumedCall::Piece>;

constexpr uint16_t kNoSuchCall = UINT16_MAX;
// The first of each kind of transfer is the call by which the rest is made.
constexpr CallForm kCallForms[] = {
    {0, 3, Does::read, Takes::buffer},                     // read
    {19, 145, Does::read, Takes::vector},                  // readv
    {1, 4, Does::write, Takes::buffer},                    // write
    {20, 146, Does::write, Takes::vector},                 // writev
    {45, 371, Does::receive, Takes::buffer},               // recvfrom
    {47, 372, Does::receive, Takes::message},              // recvmsg
    {44, 369, Does::send, Takes::buffer},                  // sendto
    {46, 370, Does::send, Takes::message},                 // sendmsg
    {318, 355, Does::get_random, Takes::buffer, 0},        // getrandom
    {40, 239, Does::copy, Takes::size, 3},                 // sendfile
    {326, 377, Does::copy, Takes::size, 4},                // copy_file_range
    {43, kNoSuchCall, Does::accept, Takes::nothing},       // accept
    {288, 364, Does::accept, Takes::nothing},              // accept4
    {232, 256, Does::wait, Takes::milliseconds, 3, 0},     // epoll_wait
    {281, 319, Does::wait, Takes::milliseconds, 3, 0},     // epoll_pwait
    {441, 441, Does::wait, Takes::timespec64, 3, 0},       // epoll_pwait2
    {208, 247, Does::wait, Takes::timespec, 4, 0},         // io_getevents
    {128, 177, Does::wait, Takes::timespec, 2},            // rt_sigtimedwait
    {kNoSuchCall, 421, Does::wait, Takes::timespec64, 2},  // its form with 64-bit times
    {220, 420, Does::wait, Takes::timespec64, 3},          // semtimedop
};

constexpr uint64_t kLargestTransfer = 0x7ffff000;  // the kernel's MAX_RW_COUNT
constexpr uint64_t kMostPieces = 1024;             // its UIO_MAXIOV
constexpr uint64_t kLongestTimeout = 1'000'000;    // in seconds; anything longer may as well start again

uint16_t number_of(const CallForm& form, const StoppedThread& thread) {
  return thread.arch().word_size == 8 ? form.x86_64 : form.x86_32;
}

std::vector<uint64_t> read_words(const StoppedThread& thread, uint64_t address, uint64_t count,
                                 unsigned size) {
  std::vector<uint8_t> bytes(static_cast<size_t>(count) * size);
  if (process::read_memory(thread.tid(), RuntimeAddress(address), bytes.data(), bytes.size()) != bytes.size())
    return {};
  std::vector<uint64_t> words(static_cast<size_t>(count));
  ByteReader reader(bytes);
  for (uint64_t& word : words) word = reader.word(size);
  return words;
}

Pieces pieces_of(const CallForm& form, const StoppedThread& thread) {
  const unsigned word_size = thread.arch().word_size;
  uint64_t address = thread.argument(form.argument);
  if (form.takes == Takes::size) return {{0, std::min(address, kLargestTransfer)}};
  uint64_t count = thread.argument(form.argument + 1U);
  if (form.takes == Takes::buffer) return {{address, std::min(count, kLargestTransfer)}};
  if (form.takes == Takes::message) {
    const std::vector<uint64_t> header = read_words(thread, address, 4, word_size);
    if (header.empty()) return {};
    std::tie(address, count) = std::pair(header[2], header[3]);
  }
  const std::vector<uint64_t> words =
      read_words(thread, address, 2 * std::min(count, kMostPieces), word_size);
  Pieces pieces;
  for (uint64_t at = 0, room = kLargestTransfer; at < words.size(); at += 2) {
    pieces.push_back({words[static_cast<size_t>(at)], std::min(words[static_cast<size_t>(at) + 1], room)});
    room -= pieces.back().size;
  }
  return pieces;
}

uint64_t socket_flags(const CallForm& form, const StoppedThread& thread) {
  return thread.argument(form.takes == Takes::message ? 2 : 3);
}

bool is_blocking(int32_t tid, int descriptor) {
  const std::string text = read_file(fmt::format("/proc/{}/fdinfo/{}", tid, descriptor)).value_or("");
  std::string_view flags = std::string_view(text).substr(std::min(text.find("flags:"), text.size()));
  flags = flags.substr(0, flags.find('\n'));
  take_word(flags);
  return (parse_number<unsigned>(take_word(flags), 8).value_or(O_NONBLOCK) & O_NONBLOCK) == 0;
}

bool is_stream_socket(const std::string& link) {
  std::array<char, 32> name{};
  if (getxattr(link.c_str(), "system.sockprotoname", name.data(), name.size() - 1) <= 0) return false;
  const std::string_view protocol = name.data();
  return protocol.starts_with("TCP") || protocol == "UNIX-STREAM";
}

// Most short transfers are short by nature, as a read from a pipe is, and going on would block or merge
// messages.
bool would_have_gone_on(const CallForm& form, const StoppedThread& thread) {
  constexpr unsigned kMemoryDevices = 1;  // /dev/zero, /dev/urandom and the like
  if (form.does == Does::get_random) return true;
  const auto descriptor = static_cast<int>(thread.argument(0));
  const std::string link = fmt::format("/proc/{}/fd/{}", thread.tid(), descriptor);
  struct stat file {};
  if (stat(link.c_str(), &file) != 0) return false;
  const uint64_t flags = socket_flags(form, thread) & ~uint64_t{MSG_NOSIGNAL | MSG_MORE | MSG_CMSG_CLOEXEC};
  const auto blocks = [&] { return is_blocking(thread.tid(), descriptor); };
  switch (form.does) {
    case Does::read:
      return S_ISCHR(file.st_mode) && major(file.st_rdev) == kMemoryDevices;
    case Does::write:
      return !S_ISREG(file.st_mode) && !S_ISBLK(file.st_mode) && blocks();
    case Does::receive:
      return flags == MSG_WAITALL && is_stream_socket(link) && blocks();
    case Does::send:
      return flags == 0 && blocks();
    default:
      return S_ISREG(file.st_mode) || (S_ISSOCK(file.st_mode) && blocks());
  }
}

std::optional<uint64_t> socket_timeout(const CallForm& form, const StoppedThread& thread) {
  const int32_t pid = process::read_status(thread.tid()).value_or(process::TaskStatus{}).tgid;
  const UniqueFd process(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  const UniqueFd socket(
      static_cast<int>(syscall(SYS_pidfd_getfd, process.get(), static_cast<int>(thread.argument(0)), 0)));
  const bool sends = form.does == Does::write || form.does == Does::send || form.does == Does::copy;
  timeval timeout{};
  socklen_t size = sizeof timeout;
  if (getsockopt(socket.get(), SOL_SOCKET, sends ? SO_SNDTIMEO : SO_RCVTIMEO, &timeout, &size) != 0 ||
      (timeout.tv_sec == 0 && timeout.tv_usec == 0) ||
      static_cast<uint64_t>(timeout.tv_sec) > kLongestTimeout)
    return std::nullopt;
  return static_cast<uint64_t>(timeout.tv_sec) * kSecond + static_cast<uint64_t>(timeout.tv_usec) * 1000;
}

std::optional<uint64_t> timeout_of(const CallForm& form, const StoppedThread& thread) {
  if (form.does != Does::wait) return socket_timeout(form, thread);
  const uint64_t argument = thread.argument(form.argument);
  if (form.takes == Takes::milliseconds) {
    const auto milliseconds = static_cast<int32_t>(argument);
    return milliseconds > 0 ? std::optional(static_cast<uint64_t>(milliseconds) * kMillisecond)
                            : std::nullopt;
  }
  const std::vector<uint64_t> time =
      read_words(thread, argument, 2, form.takes == Takes::timespec64 ? 8 : thread.arch().word_size);
  if (time.empty() || time[0] > kLongestTimeout) return std::nullopt;
  return time[0] * kSecond + static_cast<uint32_t>(time[1]);
}

}  // namespace

std::optional<ResumedCall> ResumedCall::find(const StoppedThread& thread, uint64_t now,
                                             uint64_t asleep_since) {
  const std::optional<uint64_t> number = thread.call_number();
  if (!number || (thread.result() <= 0 && thread.result() != -EINTR)) return std::nullopt;
  const auto* form = std::ranges::find_if(
      kCallForms, [&](const CallForm& each) { return number_of(each, thread) == *number; });
  if (form == std::end(kCallForms)) return std::nullopt;

  ResumedCall call(thread, *form);
  if (thread.result() == -EINTR) {
    const std::optional<uint64_t> timeout = timeout_of(*form, thread);
    if (!timeout) return std::nullopt;
    call.deadline_ = now + *timeout;
    call.time_asleep_ = std::min(*timeout, now - asleep_since);
  } else {
    if (form->does == Does::wait || form->does == Does::accept) return std::nullopt;
    call.pieces_ = pieces_of(*form, thread);
    call.skip_bytes(static_cast<uint64_t>(thread.result()));
    if (call.pieces_.empty() || !would_have_gone_on(*form, thread)) return std::nullopt;
  }
  return thread.follows_native_call() ? std::optional(call) : std::nullopt;
}

void ResumedCall::skip_bytes(uint64_t size) {
  for (; !pieces_.empty() && pieces_.front().size <= size; pieces_.pop_front()) size -= pieces_.front().size;
  if (!pieces_.empty()) pieces_.front() = {pieces_.front().address + size, pieces_.front().size - size};
}

void ResumedCall::start() {
  StoppedThread thread = original_;
  const CallForm* form = form_;
  if (is_transfer() && form->takes == Takes::size) {
    thread.set_argument(form->argument, pieces_.front().size);
  } else if (is_transfer()) {
    form = std::ranges::find(kCallForms, form_->does, &CallForm::does);
    thread.set_argument(form->argument, pieces_.front().address);
    thread.set_argument(form->argument + 1U, pieces_.front().size);
    if (form->does == Does::send || form->does == Does::receive) {
      thread.set_argument(3, socket_flags(*form_, original_) & ~uint64_t{MSG_CMSG_CLOEXEC});
      thread.set_argument(4, 0);  // no address
      thread.set_argument(5, 0);
    }
  }
  thread.go_back_to_call(number_of(*form, thread));
  thread.write();
  is_inside_ = false;
}

bool ResumedCall::on_exit(const StoppedThread& thread, uint64_t now) {
  // EINTR, or one of the kernel's own codes for a call that is to start again.
  const int64_t result = thread.result();
  const bool was_interrupted = result == -EINTR || (result <= -512 && result >= -516);
  bool goes_on = was_interrupted;
  if (!is_transfer()) {
    if (!was_interrupted) return false;
    if (now >= deadline_) original_.set_result(form_->timeout_result);
  } else if (result > 0) {
    original_.set_result(original_.result() + result);
    skip_bytes(static_cast<uint64_t>(result));
    goes_on = !pieces_.empty();
  }
  goes_on = goes_on && now < deadline_;
  time_asleep_ = 0;
  goes_on ? start() : abandon();
  return goes_on;
}

void ResumedCall::abandon() { original_.write(); }

}  // namespace locus::capture
