#include "query/packages.h"

#include <algorithm>

#include "base/text.h"
#include "profile/format.h"
#include "query/function_names.h"

namespace locus::query {
namespace {

constexpr size_t kAbsent = std::string_view::npos;

// Both are empty if there is no such mark.
std::string_view before_first(std::string_view text, std::string_view mark) {
  return text.substr(0, text.find(mark) == kAbsent ? 0 : text.find(mark));
}
std::string_view before_last(std::string_view text, char mark) {
  return text.substr(0, text.rfind(mark) == kAbsent ? 0 : text.rfind(mark));
}

// The rest of a path, after the last folder that starts so; empty if there is none.
std::string_view below(std::string_view path, std::string_view folder) {
  const size_t at = path.rfind(folder);
  const size_t slash = at == kAbsent ? kAbsent : path.find('/', at + folder.size() - 1);
  return slash == kAbsent ? "" : path.substr(slash + 1);
}

std::string_view first_parts(std::string_view path, bool two) {
  const size_t slash = path.find('/');
  return path.substr(0, two && slash != kAbsent ? path.find('/', slash + 1) : slash);
}

// A script that is no part of an installed package is a module of its own.
std::string_view module_of(std::string_view path) {
  const std::string_view name = base_name(path);
  if (name == "__init__.py" || name == "__main__.py") return base_name(before_last(path, '/'));
  return name.substr(0, name.rfind('.'));
}

std::string_view python_package(std::string_view file) {
  constexpr std::string_view kFrozen = "<frozen ";
  if (file.starts_with(kFrozen))
    return file.substr(kFrozen.size(), file.find_first_of(".>") - kFrozen.size());
  for (const std::string_view folder : {"-packages/", "/lib/python3"}) {
    if (const std::string_view rest = below(file, folder); !rest.empty())
      return rest.substr(0, rest.find_first_of("/."));
  }
  return module_of(file);
}

std::string_view script_package(std::string_view language, std::string_view name, std::string_view file) {
  if (language == "python") return python_package(file);
  std::string_view package;
  if (language == "javascript") {
    const std::string_view rest = file.starts_with("node:") ? file : below(file, "/node_modules/");
    package = first_parts(rest, rest.starts_with('@'));
  } else if (language == "ruby") {
    package = before_last(first_parts(below(file, "/gems/"), false), '-');
    if (package.empty()) package = before_first(name, "::");
  } else if (language == "php") {
    package = before_last(name, '\\');
    if (package.empty()) package = first_parts(below(file, "/vendor/"), true);
  }
  return package.empty() ? module_of(file) : package;
}

std::string_view java_package(std::string_view bare) { return before_last(before_last(bare, '.'), '.'); }

std::string_view native_package(std::string_view bare, std::string_view file) {
  // Go's "net/http.Server.Serve".
  if (file.ends_with(".go") || (file.ends_with(".s") && bare.starts_with("runtime.")))
    return bare.substr(0, bare.find('.', bare.substr(0, bare.find('[')).rfind('/') + 1));
  // In a name, a class looks like a namespace, so only the outermost scope is taken.
  return before_first(bare.substr(std::min(bare.find_first_not_of("&*"), bare.size())), "::");
}

}  // namespace

std::string package_of(const Symbols& symbols, SymbolId id, std::string_view file) {
  const Symbol& symbol = symbols[id];
  if (symbol.kind == profile::FrameKind::unknown) return symbols.label(id);
  const std::string bare = bare_name(symbol.name, symbol.kind);
  const std::string_view language = symbols.language(id);
  const std::string_view package = language == profile::kFirstLanguage ? java_package(bare)
                                   : !language.empty()                 ? script_package(language, bare, file)
                                   : symbol.kind == profile::FrameKind::jit ? ""
                                                                            : native_package(bare, file);
  if (!package.empty()) return std::string(package);
  const std::string_view image = short_image_name(symbols.home(id));
  return image.starts_with('[') ? std::string(image) : fmt::format("[{}]", image);
}

std::string directory_of(const Symbols& symbols, SymbolId id, std::string_view file) {
  if (file.find('/') != kAbsent) return std::string(file.substr(0, std::max<size_t>(file.rfind('/'), 1)));
  if (file.empty()) return "";
  // A class file names its source without the folders.
  std::string directory(symbols.language(id) == profile::kFirstLanguage
                            ? java_package(bare_name(symbols[id].name, symbols[id].kind))
                            : "");
  std::ranges::replace(directory, '.', '/');
  return directory.empty() ? "." : directory;
}

}  // namespace locus::query
