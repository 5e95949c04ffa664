// The kernel's names for HPCToolkit. hpcprof has no file to read them from, so it looks for a load module in
// the measurements' kernel_symbols/ folder: a list as nm prints it, compressed with xz.
#pragma once

#include "base/result.h"
#include "profile/model.h"

namespace locus::output {

// The load module of the kernel's or a module's image, relative to the measurements. Nothing for other
// images.
std::optional<std::string> kernel_load_module(const profile::Profile& profile, profile::ImageId image);
// Where a location is in its load module.
uint64_t address_in_load_module(const profile::Profile& profile, const profile::Location& location);

Result<void> write_kernel_symbols(const profile::Profile& profile, const std::string& directory);

}  // namespace locus::output
