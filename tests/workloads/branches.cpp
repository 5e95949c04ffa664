// Truth: in Mixer::run, the line marked "often" runs fifteen times as often as that marked "seldom". The
// line that declares each function is marked with its name.
// Usage: branches MILLIONS
#include <cstdlib>

#include "spin.h"

namespace {

volatile unsigned sink;
volatile unsigned other_sink;  // which keeps the compiler from joining the two branches

inline __attribute__((always_inline)) unsigned stir(unsigned value) {  // declares stir
  for (int i = 0; i < 4; i++) sink = value = value * 1664525U + 1013904223U;
  return value;
}

}  // namespace

struct Mixer {
  KEEP void run(long rounds);
};

void Mixer::run(long rounds) {  // declares Mixer::run
  unsigned value = 1;
  for (long round = 0; round < rounds; round++) {
    if (round % 16 != 0) {
      value = stir(value);  // often
      __asm__ volatile("nop");
    } else {
      value = stir(value ^ sink);  // seldom
      other_sink = value;
    }
  }
}

int main(int /*count*/, char** arguments) {  // declares main
  Mixer().run(std::strtol(arguments[1], nullptr, 10) * 1000000);
  NO_TAIL_CALL();
}
