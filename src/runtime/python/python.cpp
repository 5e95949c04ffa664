// Recognises CPython, in a program or a library, by what it exports.
#include "elf/symbols.h"
#include "runtime/python/python_reader.h"
#include "runtime/registry.h"

namespace locus::runtime::python {
namespace {

struct PythonRelease {
  PythonLayout layout;
  PythonLayout published;  // where the table at the start of _PyRuntime has each, or 0
};

constexpr PythonRelease kReleases[] = {
#include "runtime/python/layouts.inc"
};

constexpr const char* kDispatch[] = {"_PyEval_Eval*",
                                     "_PyEval_Vector",
                                     "PyEval_EvalCode*",
                                     "PyEval_EvalFrame*",
                                     "_TAIL_CALL_*",
                                     "_PyJIT_Entry",
                                     "_PyFunction_Vectorcall",
                                     "_PyFunction_FastCall*",
                                     "function_code_fastcall",
                                     "call_function",
                                     "do_call_core",
                                     "PyObject_Call*",
                                     "_PyObject_Call*",
                                     "PyObject_Vectorcall*",
                                     "_PyObject_Vectorcall*",
                                     "_PyObject_FastCall*",
                                     "_PyObject_MakeTpCall",
                                     "PyVectorcall_Call",
                                     "_PyVectorcall_Call",
                                     "_Py_*Call*_StackRef*",
                                     "_Py_VectorCall*",
                                     "cfunction_call",
                                     "cfunction_vectorcall*",
                                     "method_vectorcall*",
                                     "vectorcall_*",
                                     "object_vacall",
                                     "slot_tp_call",
                                     "slot_tp_init",
                                     "type_call",
                                     "gen_send_ex*",
                                     "gen_iternext",
                                     "run_eval_code_obj",
                                     "run_mod",
                                     "pyrun_file"};

const PythonRelease* release_of(unsigned minor, bool is_free_threaded) {
  const auto* found = std::ranges::find_if(kReleases, [&](const PythonRelease& each) {
    return each.layout.minor == minor && (each.layout.is_free_threaded != 0) == is_free_threaded;
  });
  return found == std::end(kReleases) ? nullptr : found;
}

// From 3.13, a patch release may move what it publishes.
PythonLayout with_published(const PythonRelease& release, Bytes table) {
  using Fields = std::array<uint16_t, sizeof(PythonLayout) / sizeof(uint16_t)>;
  auto fields = std::bit_cast<Fields>(release.layout);
  const auto places = std::bit_cast<Fields>(release.published);
  for (size_t index = 0; index < fields.size(); ++index) {
    ByteReader reader(table);
    reader.seek(places[index]);
    if (places[index] != 0) fields[index] = static_cast<uint16_t>(reader.u64());
  }
  return std::bit_cast<PythonLayout>(fields);
}

class Python final : public Interpreter {
 public:
  Python(const Build& build, uint32_t thread_id) : build_(build), thread_id_in_handle_(thread_id) {}

  std::string_view language() const override { return "python"; }
  bool is_dispatch(std::string_view function) const override { return matches_any(function, kDispatch); }

  std::optional<events::ChainWalker> walker(uint64_t bias) const override {
    events::ChainWalker made = make_walker(kPythonWalker, python_step, build_.layout, build_.runtime + bias);
    made.recipe.landmark = build_.types.code + bias;
    made.recipe.thread_id_in_handle = thread_id_in_handle_;
    return made;
  }

  std::unique_ptr<ScriptReader> make_reader(const ScriptProcess& process) const override {
    return python::make_reader(build_, process, std::make_unique<ProcessMemory>(process.pid));
  }

 private:
  Build build_;
  uint32_t thread_id_in_handle_;
};

FoundInterpreter find_python(const elf::ElfFile& file) {
  const auto address_of = [&](std::string_view name) {
    return elf::find_exported(file, name).value_or(elf::Symbol()).vma;
  };
  const auto exports = [&](std::string_view name) { return address_of(name) != Vma(); };
  if (!exports("_PyEval_EvalFrameDefault")) return nullptr;
  LOCUS_TRY(check_word_size(file, "Python"));
  // Py_Version came with 3.11, and these functions with 3.10 and 3.9.
  const uint32_t version = exports("Py_Version")
                               ? ByteReader(file.bytes_at(address_of("Py_Version"))).u32() >> 16U
                           : exports("Py_NewRef")       ? 0x30a
                           : exports("PyFrame_GetCode") ? 0x309
                                                        : 0;
  if (version == 0 || !exports("_PyRuntime")) return fail("it is a Python older than 3.9");

  const Bytes table = file.bytes_at(address_of("_PyRuntime"));
  const bool has_table = as_text(table).starts_with("xdebugpy") && table.size() > 3 * kWord;
  const PythonRelease* release = release_of(version - 0x300, has_table && table[2 * kWord] != 0);
  if (release == nullptr || (release->layout.minor >= 13) != has_table)
    return fail("it is Python {}.{}, and locus knows 3.9 to 3.15", version >> 8U, version & 0xffU);
  const Build build{
      with_published(*release, table),
      address_of("_PyRuntime").value,
      {address_of("PyCode_Type").value, address_of("PyUnicode_Type").value, address_of("PyBytes_Type").value},
      LoopCode::find(file, "_PyEval_EvalFrameDefault")};
  return std::make_shared<Python>(build, thread_id_in_handle(file));
}

}  // namespace

const PythonLayout* layout_of(unsigned minor, bool is_free_threaded) {
  const PythonRelease* release = release_of(minor, is_free_threaded);
  return release != nullptr ? &release->layout : nullptr;
}

LOCUS_REGISTER_RUNTIME(python, .find_interpreter = find_python);

}  // namespace locus::runtime::python
