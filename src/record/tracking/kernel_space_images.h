// Describes the kernel, a module or a BPF program as an image, and gives it a namer: its file if one
// of that build is found, and the kernel's own symbol list if that is of the same build.
#pragma once

#include <memory>

#include "host/kernel_code.h"
#include "record/tracking/kernel_space.h"
#include "symbolize/kernel_files.h"

namespace locus::record {

class SymbolListCache;

class KernelImages {
 public:
  // Fails if --vmlinux cannot be used.
  static Result<KernelImages> create(const KernelOptions& options, Warn warn);

  // `anchor` is the address of the symbol `anchor_name`. Sets `text` to what offsets count from.
  CodeImage kernel(const std::string& build_id, const std::string& anchor_name, RuntimeAddress anchor,
                   RuntimeAddress& text) const;
  // For a kernel whose place is unknown. Its offsets are run-time addresses.
  CodeImage unplaced_kernel(const std::string& build_id, const std::string& reason) const;
  // `path` is that of its file, or its name.
  CodeImage module(const std::string& path, const std::string& build_id) const;
  // With `is_name_cut`, the symbol list may have the whole name.
  CodeImage generated(const host::KernelCodeRange& code, bool is_name_cut) const;

 private:
  CodeImage describe(profile::ImageKind kind, const std::string& name, const std::string& build_id) const;

  bool live_ = true;
  std::string arch_;
  symbolize::KernelSearch search_;
  std::optional<symbolize::KernelFile> vmlinux_;
  std::shared_ptr<SymbolListCache> running_symbols_;
  Warn warn_;
};

}  // namespace locus::record
