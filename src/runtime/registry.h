// The list of language runtimes. Each one adds itself, so that the recorder names none of them.
//
// To add a runtime, make a folder src/runtime/NAME with a module of the same name, and
// put `LOCUS_REGISTER_RUNTIME(NAME, ...)` in one of its files. A linker takes from a static library only
// the files that something refers to, and nothing refers to a registration. So the macro defines a
// symbol, and CMakeLists.txt in this folder tells the linker to ask for it.
#pragma once

#include <span>

#include "runtime/interpreter.h"

namespace locus::runtime {

// Runtimes are asked about a frame in this order, and then in the order of their names.
enum class Priority : uint8_t {
  reads_memory,  // it reads the runtime's own data structures
  reads_files,   // it reads files that any runtime may write, which say less
};

struct RuntimeType {
  std::string_view name;
  Priority priority = Priority::reads_memory;
  // True if a process that maps this file should get its runtimes at once. Other processes get them at
  // their first sample in generated code.
  bool (*is_announced_by)(std::string_view path) = nullptr;
  // Called for every such process, whatever it runs, so it must be cheap.
  std::unique_ptr<Runtime> (*make)(const ProcessContext& context) = nullptr;
  // An interpreter has this in place of those two. It is asked once about every ELF file, so a miss must be
  // cheap.
  FoundInterpreter (*find_interpreter)(const elf::ElfFile& file) = nullptr;
};

// Those that have `make`, in the order in which they are asked.
std::span<const RuntimeType> runtime_types();
// True if the file announces any of them.
bool announces_runtime(std::string_view path);

FoundInterpreter find_interpreter(const elf::ElfFile& file);

struct Registration {
  explicit Registration(const RuntimeType& type);
};

}  // namespace locus::runtime

// The arguments after the folder's name are the remaining fields of RuntimeType.
#define LOCUS_REGISTER_RUNTIME(folder, ...)                               \
  extern "C" const ::locus::runtime::Registration locus_runtime_##folder; \
  const ::locus::runtime::Registration locus_runtime_##folder({.name = #folder, __VA_ARGS__})
