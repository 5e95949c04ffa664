// Truth: a fiber's whole stack is Boost's entry stub and its function > body > leaf. Build with
// -lboost_context.
#include <boost/context/fiber.hpp>
#include <ctime>

using boost::context::fiber;
static volatile unsigned long sink;

extern "C" __attribute__((noinline)) void leaf() {
  for (int i = 0; i < 400; i++) sink = sink + i;
}

static fiber body(fiber&& home) {
  while (clock() < CLOCKS_PER_SEC / 2) {
    for (int i = 0; i < 4000; i++) {
      leaf();
      home = std::move(home).resume();
    }
  }
  return std::move(home);
}

int main() {
  for (fiber other(body); other;) other = std::move(other).resume();
}
