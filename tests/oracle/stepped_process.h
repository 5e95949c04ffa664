// A program on x86-64 whose first thread runs under ptrace, and its code as the walker wants it.
#pragma once

#include <sys/user.h>

#include <deque>
#include <map>

#include "unwind/walker.h"

namespace locus::oracle {

class SteppedProcess final : public unwind::Target {
 public:
  // Stops before the program's first instruction.
  explicit SteppedProcess(char** command);
  ~SteppedProcess() override;
  SteppedProcess(const SteppedProcess&) = delete;
  SteppedProcess& operator=(const SteppedProcess&) = delete;

  enum class Event : uint8_t { instruction, handler_entered, none, ended };
  Event step();
  // Lets it run at full speed. False if it has ended.
  bool run_for(unsigned microseconds);

  const user_regs_struct& registers() const { return registers_; }
  uint64_t word_at(uint64_t address) const;
  StackEnd walk(std::vector<unwind::Frame>& frames);
  // As "libc.so.6+0x1234", with the address that objdump shows.
  std::string describe(uint64_t address);

  const unwind::Code* find_code(RuntimeAddress address) override;

 private:
  struct Image {
    std::shared_ptr<const elf::ElfFile> file;
    std::unique_ptr<unwind::UnwindTable> table;
  };

  // The signal that stopped it, or 0 if it has ended.
  int wait_for_stop();
  void read_code();

  pid_t pid_;
  bool has_ended_ = false;
  int pending_signal_ = 0;
  user_regs_struct registers_{};
  std::map<std::string, Image> images_;
  std::deque<unwind::Code> code_;
  std::vector<uint8_t> stack_ = std::vector<uint8_t>(size_t{1} << 20U);
};

}  // namespace locus::oracle
