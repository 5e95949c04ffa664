#include "output/top/terminal.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdlib>

#include "base/file.h"
#include "output/layout.h"

namespace locus::output {
namespace {

// The alternate screen, no cursor, no wrapping; and back.
constexpr std::string_view kEnterScreen = "\033[?1049h\033[?25l\033[?7l";
constexpr std::string_view kLeaveScreen = "\033[m\033[?7h\033[?25h\033[?1049l";
// SIGINT, SIGQUIT, SIGTERM and SIGHUP end the recording in order, and so need no handler.
constexpr std::array kScreenSignals = {SIGTSTP, SIGABRT, SIGSEGV, SIGBUS,  SIGILL,
                                       SIGFPE,  SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU};

// What signal handlers need.
struct {
  termios modes{};
  bool has_modes = false;
  std::array<struct sigaction, NSIG> actions{};
  std::atomic<bool> stale = true;
} saved_screen;

void enter_screen() {
  termios modes = saved_screen.modes;
  modes.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
  modes.c_cc[VMIN] = 0;
  modes.c_cc[VTIME] = 0;
  if (saved_screen.has_modes) tcsetattr(STDIN_FILENO, TCSANOW, &modes);
  std::ignore = write(STDOUT_FILENO, kEnterScreen.data(), kEnterScreen.size());
  saved_screen.stale = true;
}

void leave_screen() {
  std::ignore = write(STDOUT_FILENO, kLeaveScreen.data(), kLeaveScreen.size());
  if (saved_screen.has_modes) tcsetattr(STDIN_FILENO, TCSAFLUSH, &saved_screen.modes);
}

void on_screen_signal(int signal, siginfo_t* info, void* context) {
  const int saved_errno = errno;
  const struct sigaction& earlier = saved_screen.actions[static_cast<size_t>(signal)];
  leave_screen();
  if (signal == SIGTSTP) {
    raise(SIGSTOP);
  } else if ((earlier.sa_flags & SA_SIGINFO) != 0) {
    // Such as the guard for mapped files that shrink, after which work goes on.
    earlier.sa_sigaction(signal, info, context);
  } else {
    sigaction(signal, &earlier, nullptr);
    raise(signal);
  }
  // If the signal now has its default action, that ends locus as soon as this returns.
  struct sigaction present {};
  sigaction(signal, nullptr, &present);
  if (present.sa_handler != SIG_DFL) enter_screen();
  errno = saved_errno;
}

std::string decode_keys(std::string_view bytes) {
  std::string keys;
  for (size_t at = 0; at < bytes.size(); ++at) {
    const std::string_view rest = bytes.substr(at);
    if (rest.starts_with("\033[") || rest.starts_with("\033O")) {
      at = std::min(bytes.find_first_not_of("0123456789;", at + 2), bytes.size() - 1);
      if (bytes[at] >= 'A' && bytes[at] <= 'D') keys += "kjlh"[bytes[at] - 'A'];
    } else {
      keys += rest[0] == '\033' ? 'h' : rest[0] == '\r' ? '\n' : rest[0];
    }
  }
  return keys;
}

}  // namespace

bool Terminal::is_usable() {
  const char* kind = std::getenv("TERM");
  return isatty(STDOUT_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

Terminal::Terminal() : has_keys_(tcgetattr(STDIN_FILENO, &saved_screen.modes) == 0) {
  saved_screen.has_modes = has_keys_;
  struct sigaction action {};
  action.sa_sigaction = on_screen_signal;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  for (const int signal : kScreenSignals) {
    struct sigaction& earlier = saved_screen.actions[static_cast<size_t>(signal)];
    sigaction(signal, nullptr, &earlier);
    if (earlier.sa_handler != SIG_IGN) sigaction(signal, &action, nullptr);
  }
  enter_screen();
}

Terminal::~Terminal() {
  leave_screen();
  for (const int signal : kScreenSignals)
    sigaction(signal, &saved_screen.actions[static_cast<size_t>(signal)], nullptr);
}

std::string Terminal::read_keys(int timeout_ms) {
  pollfd input{.fd = has_keys_ ? STDIN_FILENO : -1, .events = POLLIN};
  if (poll(&input, 1, timeout_ms) <= 0) return "";
  if ((input.revents & (POLLHUP | POLLERR | POLLNVAL)) != 0) has_keys_ = false;
  std::array<char, 256> bytes{};
  const ssize_t count = read(STDIN_FILENO, bytes.data(), bytes.size());
  return count <= 0 ? "" : decode_keys({bytes.data(), static_cast<size_t>(count)});
}

ScreenSize Terminal::size() {
  winsize window{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0 || window.ws_col == 0 || window.ws_row == 0) return {};
  return {window.ws_col, window.ws_row};
}

bool Terminal::needs_drawing() const { return saved_screen.stale || size() != drawn_size_; }

Result<void> Terminal::draw(const std::vector<ScreenLine>& lines) {
  constexpr std::array<std::string_view, 3> kStyles = {"", "\033[1m", "\033[7m"};
  saved_screen.stale = false;
  drawn_size_ = size();
  // Every cell is written over. Clearing the screen first would flicker.
  std::string frame;
  for (size_t row = 0; row < drawn_size_.rows; ++row) {
    const ScreenLine line = row < lines.size() ? lines[row] : ScreenLine{};
    const std::string text = elide(line.text, drawn_size_.columns);
    frame += fmt::format("\033[{};1H{}{}{}\033[m", row + 1, kStyles[static_cast<size_t>(line.style)], text,
                         std::string(drawn_size_.columns - display_width(text), ' '));
  }
  return write_all(STDOUT_FILENO, frame);
}

}  // namespace locus::output
