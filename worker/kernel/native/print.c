/*
 * Stands in for print() during a flood (../streams.py): one system call for each line, where print() makes
 * two or more, and no Python on the way to it. Whatever is unusual goes to print() or to the stream's own
 * write().
 */
#include <stdbool.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "python.h"

enum {
    LINE_BYTES = 4096,
    NUMBER_BYTES = 24
};

static struct {
    object *builtin_print, *sys_variables, *none;
    object *stdout_name, *last_name, *space;
    object *stream, *buffer, *outlet, *order_variables; /* Of the flood. */
    int fd;
} own;

static object *call_builtin(object *const *values, ssize_t count, object *names)
{
    object *positional = PyTuple_New(count), *options = positional ? PyDict_New() : NULL;
    bool made = options;
    for (ssize_t i = 0; made && i < count; i++) {
        Py_IncRef(values[i]);
        PyTuple_SetItem(positional, i, values[i]);
    }
    for (ssize_t i = 0; made && names && i < PyTuple_Size(names); i++)
        made = PyDict_SetItem(options, PyTuple_GetItem(names, i), values[count + i]) == 0;
    object *result = made ? PyObject_Call(own.builtin_print, positional, options) : NULL;
    Py_DecRef(positional);
    Py_DecRef(options);
    return result;
}

static object *join(object *const *values, ssize_t count)
{
    if (count == 1)
        return PyObject_Str(values[0]);
    object *parts = PyTuple_New(count);
    bool made = parts;
    for (ssize_t i = 0; made && i < count; i++) {
        object *part = PyObject_Str(values[i]);
        made = part && PyTuple_SetItem(parts, i, part) == 0;
    }
    object *line = made ? PyUnicode_Join(own.space, parts) : NULL;
    Py_DecRef(parts);
    return line;
}

static bool is_only_thread(void)
{
    void *thread = PyThreadState_Get();
    return PyInterpreterState_ThreadHead(PyInterpreterState_Get()) == thread && !PyThreadState_Next(thread);
}

/* Returns how much it wrote, which is nothing if another outlet was written last. */
static ssize_t write_in_order(const char *bytes, ssize_t size)
{
    if (PyDict_GetItemWithError(own.order_variables, own.last_name) != own.outlet)
        return 0;
    /* Letting go of the GIL costs a tenth of a line's time, and helps only another thread. */
    void *thread = is_only_thread() ? NULL : PyEval_SaveThread();
    ssize_t written = syscall(SYS_write, own.fd, bytes, size);
    if (thread)
        PyEval_RestoreThread(thread);
    return written > 0 ? written : 0;
}

/* Takes a call's result. This and the functions below return false if Python has raised. */
static bool drop_result(object *result)
{
    Py_DecRef(result);
    return result;
}

static bool write_bytes(const char *bytes, ssize_t size)
{
    ssize_t written = write_in_order(bytes, size);
    if (written == size)
        return true;
    if (written == 0)
        return drop_result(
            PyObject_CallMethod(own.stream, "write", "N", PyUnicode_FromStringAndSize(bytes, size)));
    return drop_result(PyObject_CallMethod(own.buffer, "write", "N",
                                           PyBytes_FromStringAndSize(bytes + written, size - written)));
}

/* Of a whole number, written at the end of `digits`, or of a text. NULL for all else, which may run code. */
static const char *plain_text(object *value, char digits[NUMBER_BYTES], ssize_t *size)
{
    if (value->type == &PyUnicode_Type)
        return PyUnicode_AsUTF8AndSize(value, size);
    int overflow = 0;
    long number = value->type == &PyLong_Type ? PyLong_AsLongAndOverflow(value, &overflow) : -1;
    if (number < 0)
        return NULL;
    char *first = digits + NUMBER_BYTES;
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    *size = digits + NUMBER_BYTES - first;
    return first;
}

/* Makes no object on the way. Returns the line's size, or 0 if it is long or a value is not plain. */
static ssize_t join_plain(object *const *values, ssize_t count, char line[LINE_BYTES])
{
    ssize_t used = 0;
    for (ssize_t i = 0, size; i < count; i++) {
        char digits[NUMBER_BYTES];
        const char *text = plain_text(values[i], digits, &size);
        if (!text || size >= LINE_BYTES - used) {
            PyErr_Clear();
            return 0;
        }
        memcpy(line + used, text, size);
        used += size;
        line[used++] = i + 1 < count ? ' ' : '\n';
    }
    return used;
}

static bool write_values(object *const *values, ssize_t count)
{
    char bytes[LINE_BYTES];
    ssize_t size = join_plain(values, count, bytes);
    if (size > 0)
        return write_bytes(bytes, size);
    object *line = join(values, count);
    size = line ? join_plain(&line, 1, bytes) : 0;
    bool written = size > 0 ? write_bytes(bytes, size)
                            : line && drop_result(PyObject_CallMethod(own.stream, "write", "N",
                                                                      PyUnicode_FromFormat("%U\n", line)));
    Py_DecRef(line);
    return written;
}

static object *print_whole(object *self, object *const *values, ssize_t count, object *names)
{
    if (names || !own.stream || PyDict_GetItemWithError(own.sys_variables, own.stdout_name) != own.stream)
        return call_builtin(values, count, names);
    if (!write_values(values, count))
        return NULL;
    Py_IncRef(own.none);
    return own.none;
}

/* Returns the stand-in. Pickle finds it by its name in `module_name`. The arguments must live for ever. */
object *print_make(object *builtin_print, object *sys_variables, object *module_name)
{
    static struct method method = {"_print_whole", print_whole, METH_FASTCALL | METH_KEYWORDS};
    own.builtin_print = builtin_print;
    own.sys_variables = sys_variables;
    own.none = Py_BuildValue("");
    own.stdout_name = PyUnicode_InternFromString("stdout");
    own.last_name = PyUnicode_InternFromString("last");
    own.space = PyUnicode_InternFromString(" ");
    return PyCFunction_NewEx(&method, NULL, module_name);
}

/* Names the stream that it writes to. A thread may still be writing to the last one, so none is ever let go.
 */
void print_aim(object *stream, object *buffer, object *outlet, object *order_variables, int fd)
{
    Py_IncRef(own.stream = stream);
    Py_IncRef(own.buffer = buffer);
    Py_IncRef(own.outlet = outlet);
    Py_IncRef(own.order_variables = order_variables);
    own.fd = fd;
}
