// A program with Python inside: run_script calls a script, which calls back into spin_in_host.
// Usage: host SECONDS
#include <Python.h>
#include <time.h>

static double seconds;

static PyObject* spin_in_host(PyObject* self, PyObject* unused) {
  (void)unused;
  // Without the GIL, as a C extension at work would be.
  PyThreadState* state = PyEval_SaveThread();
  while ((double)clock() < seconds * CLOCKS_PER_SEC) {
    for (volatile int turn = 0; turn < 100000; turn = turn + 1) continue;
  }
  PyEval_RestoreThread(state);
  return Py_NewRef(self);
}

__attribute__((noinline)) static int run_script(void) {
  static PyMethodDef method = {"spin", spin_in_host, METH_NOARGS, NULL};
  PyObject* module = PyImport_AddModule("__main__");
  PyModule_AddObject(module, "spin", PyCFunction_New(&method, module));
  return PyRun_SimpleString("def plugin():\n    spin()\nplugin()\n") != 0;
}

int main(int argc, char** argv) {
  seconds = argc > 1 ? strtod(argv[1], NULL) : 1;
  Py_InitializeEx(0);
  return run_script() + (Py_FinalizeEx() != 0);
}
