#pragma once

namespace locus {

// Asks for huge pages under the main thread's heap. Lookups in large tables then miss the TLB less often,
// which matters most in a guest. It costs a few megabytes, since less of what is freed goes back.
void put_heap_on_huge_pages();

}  // namespace locus
