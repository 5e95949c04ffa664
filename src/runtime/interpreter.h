// The seam for runtimes whose functions are not told by a return address: the frames of a script, and the
// native frames that they belong to. Merging the two is the pipeline's work.
#pragma once

#include "runtime/memory.h"
#include "runtime/runtime.h"

namespace locus::runtime {

struct ScriptFunction {
  ScriptFunction() = default;
  ScriptFunction(std::string its_name, std::string its_file, uint32_t its_first_line);

  std::string name;  // as the language's own traceback has it; empty if it could not be read
  std::string file;
  uint32_t first_line = 0;
  uint64_t hash = 0;  // of those three
};

struct ScriptFrame {
  const ScriptFunction* function = nullptr;  // valid until the next sample
  uint32_t line = 0;
  // The index of the native frame that runs it. The script frame counts as its caller, or takes its place.
  uint32_t host = 0;
  profile::Execution execution = profile::Execution::interpreted;
  bool replaces_host = false;
  bool is_inlined = false;  // in the next
  Range code;               // of the host that it replaces
};

struct NativeFrame {
  RuntimeAddress address;  // inside its instruction
  uint64_t sp = 0;         // 0 if unknown, as is `fp`
  uint64_t fp = 0;
  bool is_generated = false;
  std::optional<Vma> vma;  // if it lies in the interpreter's file
  // The reader sets this for a frame that only runs the script: the interpreter's loop, or code made from it.
  bool is_dispatch = false;
};

struct ScriptStack {
  std::vector<NativeFrame> native;  // leaf first, and never empty
  bool is_complete = false;         // they reach the outermost frame

  // The reader sets the rest.
  std::vector<ScriptFrame> frames;  // leaf first
  // If frames may be missing, since the chain could not be trusted: the native frame that they would follow.
  std::optional<uint32_t> unread_after;
};

// Of one process.
class ScriptReader {
 public:
  virtual ~ScriptReader() = default;
  // Called for each sample with a user stack, on the thread that drains the rings.
  virtual void read(const events::Sample& sample, ScriptStack& stack) = 0;
  // The language's name for the thread of that sample, or "".
  virtual std::string_view thread_name(const events::Sample& /*sample*/) { return {}; }
  // As Runtime::frame_recipe(), for an interpreter that has no walker.
  virtual const FrameRecipe* frame_recipe() { return nullptr; }
  // True if that sample had functions that were new, and so may have others that do not live long.
  virtual bool is_meeting_new_code() const { return false; }
};

struct ScriptProcess {
  int32_t pid = 0;
  uint64_t bias = 0;  // of the interpreter's file
  Warn warn;
  // What a process and those that are forked from it have learned of their code. The reader fills it if it is
  // empty.
  std::shared_ptr<std::any> family;
};

// What one ELF file has to say. All processes that map it share this.
class Interpreter {
 public:
  virtual ~Interpreter() = default;
  // In lower case: "python".
  virtual std::string_view language() const = 0;
  // Empty if all its frames are on the thread's stack, which must then be copied.
  virtual std::optional<events::ChainWalker> walker(uint64_t bias) const = 0;
  virtual std::unique_ptr<ScriptReader> make_reader(const ScriptProcess& process) const = 0;
  // Whether a function of this file only passes calls on. Any thread may ask.
  virtual bool is_dispatch(std::string_view function) const = 0;
  // Whether each frame of its generated code has a frame pointer, once it has begun to run.
  virtual bool keeps_frame_pointers() const { return false; }
  // See unwind::Target::resumes_frame().
  virtual bool resumes_frames_at(Vma /*vma*/) const { return false; }
};

// Null for a file that is no such interpreter. An error says why one of them cannot be read.
using FoundInterpreter = Result<std::shared_ptr<const Interpreter>>;

// For Interpreter::is_dispatch(). The patterns are the shell's.
bool matches_any(std::string_view function, std::span<const char* const> patterns);
void warn_of_closed_memory(const ScriptProcess& process, std::string_view language);
// For a file that holds an interpreter: fails unless locus can read processes of its kind.
Result<void> check_word_size(const elf::ElfFile& file, std::string_view what);

}  // namespace locus::runtime
