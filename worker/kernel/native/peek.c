/*
 * Searches the libraries' objects for ../checkpoint/peek.py. Python would change the reference count of each
 * object that it looks at, and a fork would then copy every page that holds one.
 */
#include <stdbool.h>
#include <string.h>

#include "python.h"

/* NULL unless it is a text that UTF-8 can hold. */
static const char *text_of(object *value)
{
    const char *text = value ? PyUnicode_AsUTF8AndSize(value, NULL) : NULL;
    if (!text)
        PyErr_Clear();
    return text;
}

static bool starts_with_any(const char *text, object *prefixes)
{
    for (ssize_t i = 0; i < PyTuple_Size(prefixes); i++) {
        const char *prefix = text_of(PyTuple_GetItem(prefixes, i));
        if (prefix && strncmp(text, prefix, strlen(prefix)) == 0)
            return true;
    }
    return false;
}

/* A new dictionary without the items that `is_dull`, or NULL. */
static object *without(object *items, bool (*is_dull)(object *value, object *name, object *detail),
                       object *name, object *detail)
{
    object *kept = PyDict_New(), *key, *value;
    for (ssize_t at = 0; kept && PyDict_Next(items, &at, &key, &value);) {
        if (!is_dull(value, name, detail) && PyDict_SetItem(kept, key, value) != 0) {
            Py_DecRef(kept);
            return NULL;
        }
    }
    return kept;
}

static bool is_library_module(object *value, object *file_name, object *folders)
{
    const char *file = value->type == &PyModule_Type
                           ? text_of(PyDict_GetItemWithError(PyModule_GetDict(value), file_name))
                           : NULL;
    return file && starts_with_any(file, folders);
}

object *peek_modules_outside(object *modules, object *file_name, object *folders)
{
    return without(modules, is_library_module, file_name, folders);
}

static bool is_library_function(object *value, object *module_name, object *unused)
{
    const char *module = value->type == &PyFunction_Type
                             ? text_of(PyDict_GetItemWithError(PyFunction_GetGlobals(value), module_name))
                             : NULL;
    return module && strcmp(module, "__main__") != 0;
}

object *peek_without_library_functions(object *members, object *module_name)
{
    return without(members, is_library_function, module_name, NULL);
}

/* The keys are copies, and the values mean nothing. */
object *peek_names_starting(object *items, object *prefixes)
{
    object *names = PyDict_New(), *key;
    for (ssize_t at = 0; names && PyDict_Next(items, &at, &key, NULL);) {
        const char *text = text_of(key);
        if (!text || !starts_with_any(text, prefixes))
            continue;
        object *copy = PyUnicode_FromStringAndSize(text, (ssize_t)strlen(text));
        if (!copy || PyDict_SetItem(names, copy, copy) != 0) {
            Py_DecRef(names);
            names = NULL;
        }
        Py_DecRef(copy);
    }
    return names;
}
