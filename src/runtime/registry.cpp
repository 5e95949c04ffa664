#include "runtime/registry.h"

#include <algorithm>
#include <tuple>
#include <vector>

namespace locus::runtime {
namespace {

// A function, because registrations run before main() in no fixed order.
std::vector<RuntimeType>& registered_types() {
  static std::vector<RuntimeType> types;
  return types;
}

std::vector<RuntimeType>& registered_interpreters() {
  static std::vector<RuntimeType> types;
  return types;
}

}  // namespace

Registration::Registration(const RuntimeType& type) {
  std::vector<RuntimeType>& types = type.make != nullptr ? registered_types() : registered_interpreters();
  const auto comes_later = [&](const RuntimeType& other) {
    return std::tie(type.priority, type.name) < std::tie(other.priority, other.name);
  };
  types.insert(std::find_if(types.begin(), types.end(), comes_later), type);
}

std::span<const RuntimeType> runtime_types() { return registered_types(); }

FoundInterpreter find_interpreter(const elf::ElfFile& file) {
  for (const RuntimeType& type : registered_interpreters()) {
    FoundInterpreter found = type.find_interpreter(file);
    if (!found || *found) return found;
  }
  return nullptr;
}

bool announces_runtime(std::string_view path) {
  const auto types = runtime_types();
  return std::any_of(types.begin(), types.end(),
                     [&](const RuntimeType& type) { return type.is_announced_by(path); });
}

}  // namespace locus::runtime
