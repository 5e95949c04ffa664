// The one way that locus reports trouble. A failure is returned as an Error; trouble that work
// goes on after is passed to a Warn. Only src/cli prints either, or exits.
#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <functional>
#include <string>
#include <tl/expected.hpp>
#include <utility>

namespace locus {

struct Error {
  // Names the cause and, where there is one, the remedy. Lower case, with no final full stop.
  std::string message;
  // The errno behind it, one of the codes below, or 0.
  int code = 0;
};

// The code of an error in the command line. No errno is negative.
inline constexpr int kWrongUsage = -2;
// As an errno: a write was given up, since nothing read it.
inline constexpr int kStalled = -3;

template <typename T>
using Result = tl::expected<T, Error>;
using Failure = tl::unexpected<Error>;

using Warn = std::function<void(const std::string& message)>;

namespace detail {
Failure make_failure(int code, fmt::string_view format, fmt::format_args args);
}

template <typename... Args>
Failure fail(fmt::format_string<Args...> format, Args&&... args) {
  return detail::make_failure(0, format, fmt::make_format_args(args...));
}

// As fail(), followed by the text of errno, and by the remedy if one of our own limits is the cause.
template <typename... Args>
Failure fail_errno(fmt::format_string<Args...> format, Args&&... args) {
  return detail::make_failure(errno, format, fmt::make_format_args(args...));
}

}  // namespace locus

#define LOCUS_JOIN_INNER(a, b) a##b
#define LOCUS_JOIN(a, b) LOCUS_JOIN_INNER(a, b)

// Returns the error of a failed Result from the enclosing function.
#define LOCUS_TRY(expression)                                                        \
  do {                                                                               \
    if (auto&& tried = (expression); !tried) return ::locus::Failure(tried.error()); \
  } while (false)

// LOCUS_ASSIGN(auto file, open_file(path)): the value of a Result, or returns its error.
// NOLINTBEGIN(bugprone-macro-parentheses): the target may be a declaration.
#define LOCUS_ASSIGN(target, expression) LOCUS_ASSIGN_VIA(LOCUS_JOIN(assigned_, __LINE__), target, expression)
#define LOCUS_ASSIGN_VIA(temporary, target, expression)       \
  auto temporary = (expression);                              \
  if (!temporary) return ::locus::Failure(temporary.error()); \
  target = std::move(*temporary)
// NOLINTEND(bugprone-macro-parentheses)
