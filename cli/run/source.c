#include "cli/run/source.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "kernelgate/file.h"
#include "kernelgate/json.h"
#include "kernelgate/requests.h"
#include "kernelgate/text.h"

/* A notebook's saved outputs can dwarf its code. */
enum {
    NOTEBOOK_MAX_BYTES = 500000000
};

static const char BYTE_ORDER_MARK[] = "\xEF\xBB\xBF";

static bool is_notebook(const char *name)
{
    const char *extension = strrchr(name, '.');
    return extension && strcasecmp(extension, ".ipynb") == 0;
}

/* Python reads any line ending as \n, but magics and !commands would keep a \r. */
static json_t *with_plain_line_ends(const char *data, size_t size)
{
    struct buffer code = {0};
    for (size_t at = 0; at < size; at++) {
        if (data[at] != '\r' || at + 1 == size || data[at + 1] != '\n')
            buffer_append(&code, data[at] == '\r' ? "\n" : data + at, 1);
    }
    json_t *text = json_from_bytes(code.data, code.size);
    buffer_free(&code);
    return text;
}

/* A cell's source is one string or a list of them. */
static json_t *cell_code(const json_t *source)
{
    struct buffer code = {0};
    bool is_text = json_is_string(source) || json_is_array(source);
    buffer_append(&code, json_string_value(source), json_string_length(source));
    for (size_t i = 0; i < json_array_size(source); i++) {
        const json_t *line = json_array_get(source, i);
        is_text &= json_is_string(line);
        buffer_append(&code, json_string_value(line), json_string_length(line));
    }
    json_t *text = is_text ? with_plain_line_ends(code.data, code.size) : NULL;
    buffer_free(&code);
    return text;
}

static int collect_cells(const char *name, const json_t *notebook, json_t *codes, struct failure *failure)
{
    const json_t *cells = json_object_get(notebook, "cells");
    const char *language =
        json_get_text(json_object_get(json_object_get(notebook, "metadata"), "language_info"), "name");
    if (json_object_get(notebook, "worksheets"))
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "%s is in notebook format 3: convert it with `jupyter nbconvert --to notebook`.",
                           name);
    if (!json_is_array(cells))
        return failure_set(failure, FAILURE_BAD_REQUEST, "%s is not a notebook: it has no list of cells.",
                           name);
    if (language && language[0] != '\0' && !strcasestr(language, "python"))
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "%s is written in %s, and kernelgate runs only Python.", name, language);
    for (size_t i = 0; i < json_array_size(cells); i++) {
        const json_t *cell = json_array_get(cells, i);
        const char *type = json_get_text(cell, "cell_type");
        if (text_equal(type, "markdown") || text_equal(type, "raw"))
            continue;
        if (!text_equal(type, "code"))
            return failure_set(failure, FAILURE_BAD_REQUEST,
                               "%s: the cell_type of cell %zu is not code, markdown or raw.", name, i + 1);
        if (json_array_append_new(codes, cell_code(json_object_get(cell, "source"))) != 0)
            return failure_set(failure, FAILURE_BAD_REQUEST, "%s: the source of cell %zu is not text.", name,
                               i + 1);
    }
    return 0;
}

json_t *source_parse(const char *name, const char *data, size_t size, struct failure *failure)
{
    size_t mark = strlen(BYTE_ORDER_MARK);
    if (size >= mark && memcmp(data, BYTE_ORDER_MARK, mark) == 0) {
        data += mark;
        size -= mark;
    }
    if (!utf8_is_valid(data, size) || memchr(data, '\0', size)) {
        failure_set(failure, FAILURE_BAD_REQUEST, "%s is not UTF-8 text: save it as UTF-8.", name);
        return NULL;
    }
    if (!is_notebook(name))
        return json_pack("[o]", with_plain_line_ends(data, size));

    json_t *notebook = json_parse_whole(data, size, failure), *codes = json_array();
    if (!notebook)
        failure_set(failure, FAILURE_BAD_REQUEST, "%s is not a notebook. %s", name, failure->message);
    if (!notebook || collect_cells(name, notebook, codes, failure) != 0) {
        json_decref(codes);
        codes = NULL;
    }
    json_decref(notebook);
    return codes;
}

/* A cell has no __file__. Setting it in a cell of its own leaves the script's line numbers true. */
static void define_file_name(json_t *codes, const char *path)
{
    if (!strstr(json_string_value(json_array_get(codes, 0)), "__file__"))
        return;
    json_t *name = json_from_bytes(basename(path), strlen(basename(path)));
    char *literal = json_dumps(name, JSON_ENCODE_ANY);
    json_array_insert_new(codes, 0, json_sprintf("__file__ = __import__('os').path.abspath(%s)", literal));
    free(literal);
    json_decref(name);
}

json_t *source_load(const char *path, struct failure *failure)
{
    bool piped = text_equal(path, "-");
    const char *name = piped ? "Standard input" : path;
    struct buffer bytes = {.max_size = is_notebook(path) ? NOTEBOOK_MAX_BYTES : CODE_MAX_BYTES};
    json_t *codes = NULL;
    if ((piped ? file_read_descriptor(STDIN_FILENO, &bytes) : file_read(path, &bytes)) == 0)
        codes = source_parse(name, bytes.data, bytes.size, failure);
    else if (errno == EFBIG)
        failure_set(failure, FAILURE_TOO_LARGE, "%s is over the limit of %zu MB: pass data with --upload.",
                    name, bytes.max_size / 1000000);
    else
        failure_set(failure, FAILURE_BAD_REQUEST, "Cannot read %s: %s.", name, strerror(errno));
    if (codes && !piped && !is_notebook(path))
        define_file_name(codes, path);
    buffer_free(&bytes);
    return codes;
}
