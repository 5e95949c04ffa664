// The fuzz targets. Each takes any bytes, and aborts only if the code under it is at fault.
#pragma once

#include <cstdint>
#include <span>

namespace locus::fuzz {

using Input = std::span<const uint8_t>;

void fuzz_cfi(Input input);
void fuzz_dwp(Input input);
void fuzz_elf(Input input);
void fuzz_exidx(Input input);
void fuzz_gopclntab(Input input);
void fuzz_hotspot(Input input);
void fuzz_hsperfdata(Input input);
void fuzz_interpreters(Input input);
void fuzz_jitdump(Input input);
void fuzz_objdump(Input input);
void fuzz_perf_data(Input input);
void fuzz_perf_map(Input input);
void fuzz_proc_text(Input input);
void fuzz_profile(Input input);

}  // namespace locus::fuzz
