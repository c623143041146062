/*
 * Stands in for print() during a flood (../streams.py): one system call for each line, where print() makes
 * two or more, and no Python on the way to it. Whatever is unusual goes to print() or to the stream's own
 * write().
 */
#include <stdbool.h>
#include <string.h>
#include <sys/types.h>
#include <unistd.h>

/* From Python's stable interface. They are spelt out, since the build does not know which Python will run. */
typedef struct object object;
struct method {
    const char *name;
    object *(*function)(object *self, object *values, object *options);
    int flags;
    const char *doc;
};
enum {
    METH_VARARGS = 1,
    METH_KEYWORDS = 2
};
object *Py_BuildValue(const char *format, ...);
void Py_DecRef(object *);
void Py_IncRef(object *);
object *PyBytes_FromStringAndSize(const char *, ssize_t);
object *PyCFunction_NewEx(struct method *, object *self, object *module_name);
object *PyDict_GetItem(object *, object *key);
void PyErr_Clear(void);
void PyEval_RestoreThread(void *);
void *PyEval_SaveThread(void);
object *PyObject_Call(object *, object *values, object *options);
object *PyObject_CallMethod(object *, const char *name, const char *format, ...);
object *PyObject_GetAttr(object *, object *name);
object *PyObject_Str(object *);
object *PyTuple_GetItem(object *, ssize_t);
object *PyTuple_New(ssize_t);
int PyTuple_SetItem(object *, ssize_t, object *);
ssize_t PyTuple_Size(object *);
const char *PyUnicode_AsUTF8AndSize(object *, ssize_t *size);
object *PyUnicode_FromFormat(const char *format, ...);
object *PyUnicode_InternFromString(const char *);
object *PyUnicode_Join(object *separator, object *parts);

enum {
    LINE_BYTES = 4096
};

static struct {
    object *builtin_print, *sys_variables, *none;
    object *stdout_name, *last_name, *outlet_name, *space;
    object *stream, *buffer, *order; /* Of the flood. */
    int fd;
} own;

static object *join(object *values)
{
    ssize_t count = PyTuple_Size(values);
    if (count == 1)
        return PyObject_Str(PyTuple_GetItem(values, 0));
    object *parts = PyTuple_New(count);
    bool made = parts;
    for (ssize_t i = 0; made && i < count; i++) {
        object *part = PyObject_Str(PyTuple_GetItem(values, i));
        made = part && PyTuple_SetItem(parts, i, part) == 0;
    }
    object *line = made ? PyUnicode_Join(own.space, parts) : NULL;
    Py_DecRef(parts);
    return line;
}

static bool was_written_last(void)
{
    object *last = PyObject_GetAttr(own.order, own.last_name);
    object *outlet = last ? PyObject_GetAttr(own.buffer, own.outlet_name) : NULL;
    bool same = outlet && last == outlet;
    Py_DecRef(last);
    Py_DecRef(outlet);
    return same;
}

/* Gives what the last call into Python gave: NULL if it raised. */
static object *write_line(object *line)
{
    char bytes[LINE_BYTES];
    ssize_t size, written = 0;
    const char *text = PyUnicode_AsUTF8AndSize(line, &size);
    if (text && size < LINE_BYTES && was_written_last()) {
        memcpy(bytes, text, size);
        bytes[size++] = '\n';
        void *thread = PyEval_SaveThread();
        written = write(own.fd, bytes, size);
        PyEval_RestoreThread(thread);
    }
    if (written <= 0) {
        PyErr_Clear();
        return PyObject_CallMethod(own.stream, "write", "N", PyUnicode_FromFormat("%U\n", line));
    }
    if (written < size)
        return PyObject_CallMethod(own.buffer, "write", "N",
                                   PyBytes_FromStringAndSize(bytes + written, size - written));
    Py_IncRef(own.none);
    return own.none;
}

static object *print_whole(object *self, object *values, object *options)
{
    if (options || !own.stream || PyDict_GetItem(own.sys_variables, own.stdout_name) != own.stream)
        return PyObject_Call(own.builtin_print, values, options);
    object *line = join(values);
    object *result = line ? write_line(line) : NULL;
    Py_DecRef(line);
    if (!result)
        return NULL;
    Py_DecRef(result);
    Py_IncRef(own.none);
    return own.none;
}

/* Returns the stand-in. Pickle finds it by its name in `module_name`. The arguments must live for ever. */
object *print_make(object *builtin_print, object *sys_variables, object *module_name)
{
    static struct method method = {"_print_whole", print_whole, METH_VARARGS | METH_KEYWORDS};
    own.builtin_print = builtin_print;
    own.sys_variables = sys_variables;
    own.none = Py_BuildValue("");
    own.stdout_name = PyUnicode_InternFromString("stdout");
    own.last_name = PyUnicode_InternFromString("last");
    own.outlet_name = PyUnicode_InternFromString("outlet");
    own.space = PyUnicode_InternFromString(" ");
    return PyCFunction_NewEx(&method, NULL, module_name);
}

/* Names the stream that it writes to. A thread may still be writing to the last one, so none is ever let go.
 */
void print_aim(object *stream, object *buffer, object *order, int fd)
{
    Py_IncRef(stream);
    Py_IncRef(buffer);
    Py_IncRef(order);
    own.stream = stream;
    own.order = order;
    own.buffer = buffer;
    own.fd = fd;
}
