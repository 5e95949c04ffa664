/* Prints a PythonRelease, in the order of src/runtime/python/chain.h. */
#define Py_BUILD_CORE
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>

#include "print.h"

#define MINOR PY_MINOR_VERSION
#if MINOR >= 11
#include <internal/pycore_dict.h>
#include <internal/pycore_frame.h>
#include <internal/pycore_moduleobject.h>
#include <internal/pycore_object.h>
#endif
#if MINOR >= 14
#include <internal/pycore_interpframe.h>
#endif

static void print_threads(void) {
  OFFSET_OF(runtime_interpreters, _PyRuntimeState, interpreters.head);
  OFFSET_OF(interpreter_next, PyInterpreterState, next);
#if MINOR >= 11
  OFFSET_OF(interpreter_threads, PyInterpreterState, threads.head);
#else
  OFFSET_OF(interpreter_threads, PyInterpreterState, tstate_head);
#endif
#if MINOR >= 12
  OFFSET_OF(interpreter_modules, PyInterpreterState, imports.modules);
#else
  OFFSET_OF(interpreter_modules, PyInterpreterState, modules);
#endif
  OFFSET_OF(thread_next, PyThreadState, next);
  OFFSET_OF(thread_handle, PyThreadState, thread_id);
#if MINOR >= 11
  OFFSET_OF(thread_id, PyThreadState, native_thread_id);
#endif
#if MINOR >= 13
  OFFSET_OF(thread_frame, PyThreadState, current_frame);
#elif MINOR >= 11
  OFFSET_OF(thread_cframe, PyThreadState, cframe);
  OFFSET_OF(cframe_frame, _PyCFrame, current_frame);
  OFFSET_OF(cframe_previous, _PyCFrame, previous);
#else
  OFFSET_OF(thread_frame, PyThreadState, frame);
#if MINOR == 10
  OFFSET_OF(thread_cframe, PyThreadState, cframe);
  OFFSET_OF(cframe_previous, CFrame, previous);
#endif
#endif
}

static void print_frames(void) {
#if MINOR <= 10
  OFFSET_OF(frame_previous, PyFrameObject, f_back);
  OFFSET_OF(frame_code, PyFrameObject, f_code);
  OFFSET_OF(frame_instruction, PyFrameObject, f_lasti);
#else
  OFFSET_OF(frame_previous, _PyInterpreterFrame, previous);
#if MINOR <= 12
  OFFSET_OF(frame_code, _PyInterpreterFrame, f_code);
  OFFSET_OF(frame_instruction, _PyInterpreterFrame, prev_instr);
#else
  OFFSET_OF(frame_code, _PyInterpreterFrame, f_executable);
  OFFSET_OF(frame_instruction, _PyInterpreterFrame, instr_ptr);
#endif
#if MINOR == 11
  OFFSET_OF(frame_owner, _PyInterpreterFrame, is_entry);
#else
  OFFSET_OF(frame_owner, _PyInterpreterFrame, owner);
#endif
#endif
#if MINOR >= 14 && defined(Py_GIL_DISABLED)
  OFFSET_OF(frame_copy_index, _PyInterpreterFrame, tlbc_index);
  OFFSET_OF(code_copies, PyCodeObject, co_tlbc);
#endif
}

static void print_code(void) {
  OFFSET_OF(object_type, PyObject, ob_type);
  OFFSET_OF(code_name, PyCodeObject, co_name);
  OFFSET_OF(code_file, PyCodeObject, co_filename);
  OFFSET_OF(code_first_line, PyCodeObject, co_firstlineno);
#if MINOR == 9
  OFFSET_OF(code_lines, PyCodeObject, co_lnotab);
#else
  OFFSET_OF(code_lines, PyCodeObject, co_linetable);
#endif
#if MINOR >= 11
  OFFSET_OF(code_qualified_name, PyCodeObject, co_qualname);
  OFFSET_OF(code_bytecode, PyCodeObject, co_code_adaptive);
  OFFSET_OF(code_first_traceable, PyCodeObject, _co_firsttraceable);
#endif
#if MINOR >= 12
  OFFSET_OF(code_version, PyCodeObject, co_version);
#endif
}

static int lowest_bit(const PyASCIIObject* string) {
  unsigned state;
  memcpy(&state, &string->state, sizeof state);
  return __builtin_ctz(state);
}

static void print_objects(void) {
  OFFSET_OF(bytes_size, PyVarObject, ob_size);
  OFFSET_OF(bytes_data, PyBytesObject, ob_sval);
  OFFSET_OF(string_length, PyASCIIObject, length);
  OFFSET_OF(string_hash, PyASCIIObject, hash);
  OFFSET_OF(string_state, PyASCIIObject, state);
  VALUE_OF(string_kind_bit, lowest_bit(&(PyASCIIObject){.state.kind = 1}));
  VALUE_OF(string_ascii_data, sizeof(PyASCIIObject));
  VALUE_OF(string_other_data, sizeof(PyCompactUnicodeObject));
  OFFSET_OF(dict_keys, PyDictObject, ma_keys);
  OFFSET_OF(dict_values, PyDictObject, ma_values);
#if MINOR >= 11
  OFFSET_OF(keys_size, PyDictKeysObject, dk_log2_index_bytes);
  OFFSET_OF(keys_kind, PyDictKeysObject, dk_kind);
  OFFSET_OF(keys_count, PyDictKeysObject, dk_nentries);
  OFFSET_OF(keys_indices, PyDictKeysObject, dk_indices);
  OFFSET_OF(values_items, PyDictValues, values);
#else
  /* Objects/dict-common.h, which is not installed. */
  VALUE_OF(keys_size, 8);
  VALUE_OF(keys_count, 32);
  VALUE_OF(keys_indices, 40);
#endif
  VALUE_OF(module_dict, sizeof(PyObject));
  OFFSET_OF(type_size, PyTypeObject, tp_basicsize);
  OFFSET_OF(type_dict_offset, PyTypeObject, tp_dictoffset);
  OFFSET_OF(type_keys, PyHeapTypeObject, ht_cached_keys);
}

/* Where _Py_DebugOffsets has the members that may move within a minor version. */
static void print_published(void) {
#if MINOR >= 13
  OFFSET_OF(runtime_interpreters, _Py_DebugOffsets, runtime_state.interpreters_head);
  OFFSET_OF(interpreter_next, _Py_DebugOffsets, interpreter_state.next);
  OFFSET_OF(interpreter_threads, _Py_DebugOffsets, interpreter_state.threads_head);
  OFFSET_OF(interpreter_modules, _Py_DebugOffsets, interpreter_state.imports_modules);
  OFFSET_OF(thread_next, _Py_DebugOffsets, thread_state.next);
  OFFSET_OF(thread_handle, _Py_DebugOffsets, thread_state.thread_id);
  OFFSET_OF(thread_id, _Py_DebugOffsets, thread_state.native_thread_id);
  OFFSET_OF(thread_frame, _Py_DebugOffsets, thread_state.current_frame);
  OFFSET_OF(frame_previous, _Py_DebugOffsets, interpreter_frame.previous);
  OFFSET_OF(frame_code, _Py_DebugOffsets, interpreter_frame.executable);
  OFFSET_OF(frame_instruction, _Py_DebugOffsets, interpreter_frame.instr_ptr);
  OFFSET_OF(frame_owner, _Py_DebugOffsets, interpreter_frame.owner);
#endif
}

int main(void) {
  printf("{{");
  VALUE_OF(minor, MINOR);
#ifdef Py_GIL_DISABLED
  VALUE_OF(is_free_threaded, 1);
#endif
  print_threads();
  print_frames();
  print_code();
  print_objects();
  printf("}, {");
  print_published();
  printf("}},\n");
  return 0;
}
