/* What we use of Python's interface, all of it in 3.10 to 3.14. It is spelt out, since the build does not
 * know which Python will run. */
#ifndef WORKER_KERNEL_NATIVE_PYTHON_H
#define WORKER_KERNEL_NATIVE_PYTHON_H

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
    METH_FASTCALL = 0x80
};

/* Every object starts so. Reading it changes no reference count. */
struct object {
    ssize_t references;
    object *type;
};
extern object PyFunction_Type, PyLong_Type, PyModule_Type, PyUnicode_Type;

object *Py_BuildValue(const char *format, ...);
void Py_DecRef(object *);
void Py_IncRef(object *);
object *PyBytes_FromStringAndSize(const char *, ssize_t);
object *PyCFunction_NewEx(struct method *, object *self, object *module_name);
object *PyDict_GetItemWithError(object *, object *key);
object *PyDict_New(void);
int PyDict_Next(object *, ssize_t *position, object **key, object **value);
int PyDict_SetItem(object *, object *key, object *value);
void PyErr_Clear(void);
void PyEval_RestoreThread(void *);
void *PyEval_SaveThread(void);
object *PyFunction_GetGlobals(object *);
void *PyInterpreterState_Get(void);
void *PyInterpreterState_ThreadHead(void *);
long PyLong_AsLongAndOverflow(object *, int *overflow);
object *PyModule_GetDict(object *);
object *PyObject_Call(object *, object *values, object *options);
object *PyObject_CallMethod(object *, const char *name, const char *format, ...);
object *PyObject_Str(object *);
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
