/* What we use of Python's interface, all of it in 3.10 to 3.14. It is spelt out, since the build does not
 * know which Python will run. */
#ifndef WORKER_KERNEL_NATIVE_PYTHON_H
#define WORKER_KERNEL_NATIVE_PYTHON_H

#include <stdio.h>
#include <sys/types.h>

typedef struct object object;
/* Those of `values` past `count` go with `names`, which is a tuple or NULL. */
typedef object *fast_function(object *self, object *const *values, ssize_t count, object *names);
struct method {
    const char *name;
    fast_function *function;
    int flags;
    const char *doc;
};
enum {
    METH_KEYWORDS = 2,
    METH_FASTCALL = 0x80,
    PY_FILE_INPUT = 257
};

/* Every object starts so. Reading it changes no reference count. */
struct object {
    ssize_t references;
    object *type;
};
extern object PyFunction_Type, PyLong_Type, PyModule_Type, PyUnicode_Type;
extern object *PyExc_KeyboardInterrupt, *PyExc_SystemExit;

object *Py_BuildValue(const char *format, ...);
void Py_DecRef(object *);
int Py_EnterRecursiveCall(const char *where);
int Py_FinalizeEx(void);
void Py_IncRef(object *);
void Py_LeaveRecursiveCall(void);
object *PyBytes_FromStringAndSize(const char *, ssize_t);
object *PyCFunction_NewEx(struct method *, object *self, object *module_name);
int PyDict_DelItemString(object *dict, const char *key);
object *PyDict_GetItem(object *dict, object *key);
object *PyDict_GetItemString(object *dict, const char *key);
object *PyDict_GetItemWithError(object *, object *key);
object *PyDict_New(void);
int PyDict_Next(object *, ssize_t *position, object **key, object **value);
int PyDict_SetItem(object *, object *key, object *value);
void PyErr_Clear(void);
int PyErr_ExceptionMatches(object *type);
void PyErr_Fetch(object **type, object **value, object **traceback);
void PyErr_NormalizeException(object **type, object **value, object **traceback);
object *PyErr_Occurred(void);
void PyErr_Print(void);
void PyErr_Restore(object *type, object *value, object *traceback);
void PyErr_WriteUnraisable(object *where);
void PyEval_RestoreThread(void *);
void *PyEval_SaveThread(void);
object *PyFunction_GetGlobals(object *);
void *PyInterpreterState_Get(void);
void *PyInterpreterState_ThreadHead(void *);
long PyLong_AsLong(object *number);
long PyLong_AsLongAndOverflow(object *, int *overflow);
object *PyModule_GetDict(object *);
object *PyObject_Call(object *, object *values, object *options);
object *PyObject_CallFunctionObjArgs(object *callable, ...);
object *PyObject_CallMethod(object *, const char *name, const char *format, ...);
object *PyObject_CallNoArgs(object *callable);
int PyObject_IsTrue(object *value);
object *PyObject_Str(object *);
object *PyRun_FileExFlags(FILE *file, const char *name, int start, object *globals, object *locals,
                          int closes, void *flags);
object *PySys_GetObject(const char *name);
void *PyThreadState_Get(void);
void *PyThreadState_Next(void *);
object *PyTuple_GetItem(object *, ssize_t);
object *PyTuple_New(ssize_t);
int PyTuple_SetItem(object *, ssize_t, object *);
ssize_t PyTuple_Size(object *);
const char *PyUnicode_AsUTF8AndSize(object *, ssize_t *size);
object *PyUnicode_FromFormat(const char *format, ...);
object *PyUnicode_FromStringAndSize(const char *, ssize_t);
object *PyUnicode_InternFromString(const char *);
object *PyUnicode_Join(object *separator, object *parts);

#endif
