// Places kernel addresses in the kernel, a module or a BPF program. Runs on the thread that drains the
// rings, so it leaves reading symbols to each image's namer.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "events/events.h"
#include "record/tracking/code_image.h"

namespace locus::record {

struct KernelOptions {
  // The running kernel. Otherwise a recorded one, known only from its KernelCode events.
  bool live = true;
  std::string vmlinux;  // from --vmlinux
  std::string sysroot;
  std::vector<std::string> debug_dirs;
  std::string release;  // of a recorded kernel
  std::string arch;
};

struct KernelPlace {
  CodeImage* image = nullptr;  // lives as long as the KernelSpace; null if the address is in none
  FileOffset offset;
};

class KernelSpace {
 public:
  // Fails if --vmlinux cannot be used. Otherwise it reads nothing before the first locate().
  static Result<std::unique_ptr<KernelSpace>> create(const KernelOptions& options, Warn warn);
  virtual ~KernelSpace() = default;

  virtual void on_kernel_code(const events::KernelCode& code) = 0;
  virtual KernelPlace locate(RuntimeAddress address, uint64_t time) = 0;
};

}  // namespace locus::record
