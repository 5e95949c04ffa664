#include "process/launched_command.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "base/clock.h"

namespace locus::process {
namespace {

constexpr int kNotFound = 127;
constexpr int kNotExecutable = 126;
constexpr int kKilledBase = 128;

struct Pipe {
  UniqueFd read_end;
  UniqueFd write_end;
};

Result<Pipe> make_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return fail_errno("cannot create a pipe");
  return Pipe{UniqueFd(ends[0]), UniqueFd(ends[1])};
}

int status_for_exec_error(int error) {
  return error == ENOENT || error == ENOTDIR ? kNotFound : kNotExecutable;
}

[[noreturn]] void run_child(std::vector<char*>& argv, const sigset_t& signal_mask, int gate, int exec_error) {
  char go = 0;
  if (TEMP_FAILURE_RETRY(read(gate, &go, 1)) != 1) _exit(1);
  sigprocmask(SIG_SETMASK, &signal_mask, nullptr);
  execvp(argv[0], argv.data());
  const int error = errno;
  _exit(write(exec_error, &error, sizeof error) > 0 ? status_for_exec_error(error) : 1);
}

uint64_t timeval_ns(const timeval& time) {
  return static_cast<uint64_t>(time.tv_sec) * kSecond + static_cast<uint64_t>(time.tv_usec) * 1000;
}

}  // namespace

uint64_t cpu_time_ns(const rusage& usage) { return timeval_ns(usage.ru_utime) + timeval_ns(usage.ru_stime); }

int exit_status_of(int wait_status) {
  return WIFSIGNALED(wait_status) ? kKilledBase + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

Failure out_of_tasks(std::string_view what) {
  rlimit tasks{};
  getrlimit(RLIMIT_NPROC, &tasks);
  const bool may_apply = getuid() != 0 && tasks.rlim_cur != RLIM_INFINITY;
  return fail("cannot start {}: there are too many processes and threads\n{}", what,
              may_apply ? fmt::format("RLIMIT_NPROC allows this user {}: raise it with 'ulimit -u', or else "
                                      "the cgroup's pids.max",
                                      tasks.rlim_cur)
                        : "Raise the cgroup's pids.max, or kernel.threads-max");
}

Result<LaunchedCommand> LaunchedCommand::prepare(const std::vector<std::string>& arguments,
                                                 const sigset_t& signal_mask, int output,
                                                 std::vector<std::string> environment) {
  LOCUS_ASSIGN(Pipe gate, make_pipe());
  LOCUS_ASSIGN(Pipe exec_error, make_pipe());
  std::vector<char*> argv;
  argv.reserve(arguments.size() + 1);
  for (const std::string& argument : arguments) argv.push_back(const_cast<char*>(argument.c_str()));
  argv.push_back(nullptr);

  LaunchedCommand command;
  command.program_ = arguments.at(0);
  command.has_terminal_input_ = tcgetpgrp(STDIN_FILENO) >= 0;
  command.pid_ = fork();
  if (command.pid_ < 0)
    return errno == EAGAIN ? out_of_tasks(command.program_) : fail_errno("cannot start {}", command.program_);
  if (command.pid_ == 0) {
    gate.write_end.reset();
    dup2(output, STDOUT_FILENO);
    for (std::string& variable : environment) putenv(variable.data());
    run_child(argv, signal_mask, gate.read_end.get(), exec_error.write_end.get());
  }
  // With SIGCHLD ignored, the kernel would discard the exit status.
  signal(SIGCHLD, SIG_DFL);
  command.gate_ = std::move(gate.write_end);
  command.exec_error_ = std::move(exec_error.read_end);
  return command;
}

LaunchedCommand::~LaunchedCommand() {
  if (!gate_) return;
  gate_.reset();
  reap(true);
}

void LaunchedCommand::release() {
  // If this fails the child is dead already, and reap() will say how it ended.
  std::ignore = write_all(gate_.get(), "!");
  gate_.reset();
}

Result<void> LaunchedCommand::wait_for_exec() {
  int error = 0;
  LOCUS_ASSIGN(const std::string answer, read_all(exec_error_.get(), sizeof error));
  exec_error_.reset();
  if (answer.size() != sizeof error) return {};
  std::memcpy(&error, answer.data(), sizeof error);
  reap(true);
  status_ = status_for_exec_error(error);
  if (error == ENOENT && program_.find('/') == std::string::npos) {
    return fail("{0}: command not found\nInstall it, or give its path, as in ./{0}", program_);
  }
  errno = error;
  return fail_errno("cannot run {}", program_);
}

bool LaunchedCommand::reap(bool block) {
  int wait_status = 0;
  rusage usage{};
  if (!status_ && !engine_waits_ &&
      TEMP_FAILURE_RETRY(wait4(pid_, &wait_status, block ? 0 : WNOHANG, &usage)) == pid_) {
    set_ended(wait_status, process::cpu_time_ns(usage));
  }
  return status_.has_value();
}

void LaunchedCommand::set_ended(int wait_status, uint64_t cpu_time_ns) {
  status_ = exit_status_of(wait_status);
  cpu_time_ns_ = cpu_time_ns;
}

}  // namespace locus::process
