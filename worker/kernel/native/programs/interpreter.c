/*
 * Does what Python's own main does with a file. It is C so that no frame of ours lies beneath the program's,
 * where a traceback or the recursion limit would show it.
 */
#include "programs.h"

#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "worker/kernel/native/python.h"

enum {
    FLUSH_FAILED_STATUS = 120
};

static struct {
    const struct plan *plan;
    int worker;
    object *parts;                    /* By name; see _hand_over in template.py. */
    object *hidden, *reveal, *import; /* For programs_import_hook. */
    unsigned long long libraries;
} state;

static object *part(const char *name)
{
    return PyDict_GetItemString(state.parts, name);
}

/* Calls that part. An error counts as false. */
static bool ask(const char *name)
{
    object *result = PyObject_CallNoArgs(part(name));
    bool answer = result && PyObject_IsTrue(result) > 0;
    Py_DecRef(result);
    PyErr_Clear();
    return answer;
}

static int note_libraries(struct dl_phdr_info *library, size_t size, void *count)
{
    *(unsigned long long *)count = library->dlpi_adds;
    return 1;
}

static unsigned long long libraries_loaded(void)
{
    unsigned long long count = 0;
    dl_iterate_phdr(note_libraries, &count);
    return count;
}

static void flush_stream(const char *name)
{
    object *stream = PySys_GetObject(name);
    if (stream)
        Py_DecRef(PyObject_CallMethod(stream, "flush", NULL));
    PyErr_Clear();
}

static void forget_file_name(void)
{
    object *main = PyDict_GetItemString(part("modules"), "__main__");
    object *globals = main ? PyModule_GetDict(main) : NULL;
    if (globals && PyDict_DelItemString(globals, "__file__") == 0)
        PyDict_DelItemString(globals, "__cached__");
    PyErr_Clear();
}

/* Returns the exit status, or minus the signal to die of. */
static int run_file(void)
{
    object *main = PyDict_GetItemString(part("modules"), "__main__");
    object *globals = PyModule_GetDict(main), *type, *value, *traceback;
    Py_IncRef(main);
    FILE *file = fopen(state.plan->script, "rbe");
    if (!file)
        abort();
    Py_DecRef(PyRun_FileExFlags(file, state.plan->script, PY_FILE_INPUT, globals, globals, true, NULL));
    bool is_exit = PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_SystemExit);
    int status = !PyErr_Occurred() ? 0 : PyErr_ExceptionMatches(PyExc_KeyboardInterrupt) ? -SIGINT : 1;
    PyErr_Fetch(&type, &value, &traceback);
    flush_stream("stderr");
    flush_stream("stdout");
    Py_DecRef(main);
    if (type) {
        PyErr_NormalizeException(&type, &value, &traceback);
        object *plain = PyObject_CallFunctionObjArgs(part("foresee_exit"), value, NULL);
        int foreseen = plain ? (int)PyLong_AsLong(plain) : -1;
        PyErr_Clear();
        PyErr_Restore(type, value, traceback);
        if (is_exit && foreseen >= 0) {
            PyErr_Clear();
            fflush(stdout);
            return foreseen;
        }
        PyErr_Print(); /* For any other SystemExit, this shuts Python down and does not return. */
    }
    forget_file_name();
    return status;
}

/* The first two steps of Python's shutdown. It finds nothing left to do in them if it goes on to run. */
static void await_threads_and_call_atexit(void)
{
    object *threading = PyDict_GetItemString(part("modules"), "threading");
    if (threading)
        Py_DecRef(PyObject_CallMethod(threading, "_shutdown", NULL));
    if (PyErr_Occurred())
        PyErr_WriteUnraisable(threading);
    ask("call_atexit");
}

static object *serve(object *self, object *const *arguments, ssize_t count, object *names)
{
    if (!ask("settle")) {
        fputs("the template could not be made ready\n", stderr);
        _exit(1);
    }
    state.libraries = libraries_loaded();
    if (slot_serve(state.plan, state.worker))
        ask("start_afresh_if_shadowed");

    Py_LeaveRecursiveCall(); /* This call would count towards the program's limit. */
    int status = run_file();
    await_threads_and_call_atexit();
    bool is_done =
        (libraries_loaded() == state.libraries || ask("knows_all_libraries")) && ask("may_skip_shutdown");
    if (is_done) {
        fflush(NULL);
    } else {
        ask("prepare_shutdown");
        if (Py_FinalizeEx() < 0 && status >= 0)
            status = FLUSH_FAILED_STATUS;
    }
    if (status < 0) {
        signal(-status, SIG_DFL);
        kill(getpid(), -status);
        status = 128 - status;
    }
    if (is_done)
        _exit(status);
    exit(status);
}

/* A function for sys.excepthook, which Python calls when no frame is left. It never returns. */
object *programs_server(const struct plan *plan, int worker, object *parts)
{
    static struct method method = {"serve", serve, METH_FASTCALL | METH_KEYWORDS};
    state.plan = plan;
    state.worker = worker;
    state.parts = parts;
    return PyCFunction_NewEx(&method, NULL, NULL);
}

static object *find_and_load(object *self, object *const *arguments, ssize_t count, object *names)
{
    object *name = count > 0 ? arguments[0] : NULL, *importer = count > 1 ? arguments[1] : NULL;
    if (name && PyDict_GetItem(state.hidden, name)) {
        object *module = PyObject_CallFunctionObjArgs(state.reveal, name, NULL);
        if (!module || PyObject_IsTrue(module))
            return module;
        Py_DecRef(module);
    }
    Py_LeaveRecursiveCall();
    object *module = PyObject_CallFunctionObjArgs(state.import, name, importer, NULL);
    if (Py_EnterRecursiveCall("") == 0)
        return module;
    Py_DecRef(module);
    return NULL;
}

/* Stands in for importlib's `import`. For a name in `hidden` it first tries `reveal`, which may give None. */
object *programs_import_hook(object *hidden, object *reveal, object *import)
{
    static struct method method = {"_find_and_load", find_and_load, METH_FASTCALL | METH_KEYWORDS};
    state.hidden = hidden;
    state.reveal = reveal;
    state.import = import;
    return PyCFunction_NewEx(&method, NULL, NULL);
}
