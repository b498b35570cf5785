// Prints where the CPython whose headers it is compiled with keeps what profd reads, as JSON.
// From 3.13 on, a process publishes most of that, and "published" says where in its table.
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif
#include <stddef.h>

// The walk takes these for granted.
_Static_assert(offsetof(PyObject, ob_type) == 8 && offsetof(PyVarObject, ob_size) == 16, "objects");
_Static_assert(offsetof(PyASCIIObject, length) == 16 && offsetof(PyASCIIObject, hash) == 24, "strings");
_Static_assert(offsetof(PyASCIIObject, state) == 32 && offsetof(PyBytesObject, ob_sval) == 32, "data");

static const char *separator = "";

static void put(const char *name, size_t value) {
  printf("%s\"%s\": %zu", separator, name, value);
  separator = ", ";
}

#define FIXED(name, type, member) put(name, offsetof(type, member))
#define PUBLISHED(name, member) FIXED(name, _Py_DebugOffsets, member)

int main(void) {
  printf("{\"fixed\": {");
  put("ascii_data", sizeof(PyASCIIObject));
  put("compact_data", sizeof(PyCompactUnicodeObject));
#if PY_MINOR_VERSION <= 12
  FIXED("first_interpreter", _PyRuntimeState, interpreters.head);
  FIXED("next_interpreter", PyInterpreterState, next);
  FIXED("collector", PyInterpreterState, gc);
  FIXED("collecting", struct _gc_runtime_state, collecting);
  FIXED("next_thread", PyThreadState, next);
  FIXED("thread_interpreter", PyThreadState, interp);
  FIXED("thread_id", PyThreadState, thread_id);
  FIXED("c_frame", PyThreadState, cframe);
  FIXED("file", PyCodeObject, co_filename);
  FIXED("line_table", PyCodeObject, co_linetable);
  FIXED("first_line", PyCodeObject, co_firstlineno);
#endif
#if PY_MINOR_VERSION <= 11
  FIXED("runtime_holder", _PyRuntimeState, gilstate.tstate_current);
#endif
#if PY_MINOR_VERSION == 10
  FIXED("first_thread", PyInterpreterState, tstate_head);
  FIXED("thread_frame", PyThreadState, frame);
  FIXED("previous_c_frame", CFrame, previous);
  FIXED("previous_frame", PyFrameObject, f_back);
  FIXED("code", PyFrameObject, f_code);
  FIXED("instruction", PyFrameObject, f_lasti);
  FIXED("name", PyCodeObject, co_name);
#elif PY_MINOR_VERSION <= 12
  FIXED("first_thread", PyInterpreterState, threads.head);
  FIXED("current_frame", _PyCFrame, current_frame);
  FIXED("previous_frame", _PyInterpreterFrame, previous);
  FIXED("code", _PyInterpreterFrame, f_code);
  FIXED("instruction", _PyInterpreterFrame, prev_instr);
  FIXED("name", PyCodeObject, co_qualname);
  FIXED("bytecode", PyCodeObject, co_code_adaptive);
#endif
#if PY_MINOR_VERSION == 11
  FIXED("previous_c_frame", _PyCFrame, previous);
  FIXED("is_entry", _PyInterpreterFrame, is_entry);
#elif PY_MINOR_VERSION == 12
  FIXED("interpreter_holder", PyInterpreterState, _gil.last_holder);
  FIXED("owner", _PyInterpreterFrame, owner);
#endif
#if PY_MINOR_VERSION >= 14
  put("first_native_owner", FRAME_OWNED_BY_INTERPRETER);
#elif PY_MINOR_VERSION >= 12
  put("first_native_owner", FRAME_OWNED_BY_CSTACK);
#endif

  printf("}, \"published\": {");
  separator = "";
#if PY_MINOR_VERSION >= 13
  PUBLISHED("free_threaded", free_threaded);
  PUBLISHED("first_interpreter", runtime_state.interpreters_head);
  PUBLISHED("next_interpreter", interpreter_state.next);
  PUBLISHED("first_thread", interpreter_state.threads_head);
  PUBLISHED("collector", interpreter_state.gc);
  PUBLISHED("collecting", gc.collecting);
  PUBLISHED("interpreter_holder", interpreter_state.gil_runtime_state_holder);
  PUBLISHED("next_thread", thread_state.next);
  PUBLISHED("thread_interpreter", thread_state.interp);
  PUBLISHED("thread_id", thread_state.thread_id);
  PUBLISHED("thread_frame", thread_state.current_frame);
  PUBLISHED("previous_frame", interpreter_frame.previous);
  PUBLISHED("code", interpreter_frame.executable);
  PUBLISHED("instruction", interpreter_frame.instr_ptr);
  PUBLISHED("owner", interpreter_frame.owner);
  PUBLISHED("name", code_object.qualname);
  PUBLISHED("file", code_object.filename);
  PUBLISHED("line_table", code_object.linetable);
  PUBLISHED("first_line", code_object.firstlineno);
  PUBLISHED("bytecode", code_object.co_code_adaptive);
#endif
  puts("}}");
}
