#include "cli/run/printer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernelgate/events.h"
#include "kernelgate/file.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

static const struct picture {
    const char *mime, *extension;
    bool base64;
} PICTURES[] = {
    {"image/png", "png", true},   {"image/jpeg", "jpg", true},     {"image/gif", "gif", true},
    {"image/webp", "webp", true}, {"image/svg+xml", "svg", false}, {"application/pdf", "pdf", true},
};

static void write_to(struct printer *printer, int fd, const char *text, size_t size)
{
    if (size == 0)
        return;
    if (file_write_descriptor(fd, text, size) != 0 && fd == STDOUT_FILENO && !printer->broken) {
        printer->broken = true;
        if (errno != EPIPE) { /* EPIPE is no error: a reader such as `head` has stopped. */
            printer->lossy = true;
            printer_remark(printer, "Cannot write to standard output: %s.", strerror(errno));
        }
    }
    if (fd == STDERR_FILENO || isatty(fd))
        printer->mid_line = text[size - 1] != '\n';
}

static void write_line(struct printer *printer, int fd, const json_t *text)
{
    if (!json_is_string(text))
        return;
    struct buffer line = {0};
    if (isatty(fd))
        buffer_append(&line, json_string_value(text), json_string_length(text));
    else
        text_append_plain(&line, json_string_value(text), json_string_length(text));
    buffer_append_text(&line, "\n");
    write_to(printer, fd, line.data, line.size);
    buffer_free(&line);
}

void printer_prompt(struct printer *printer, const char *text, size_t size)
{
    write_to(printer, STDERR_FILENO, text, size);
}

void printer_remark(struct printer *printer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs(printer->mid_line ? "\nkernelgate: " : "kernelgate: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("\n", stderr);
    va_end(arguments);
    printer->mid_line = false;
}

void printer_saved(struct printer *printer, const char *path)
{
    printer_remark(printer, "Saved %s", text_starts_with(path, "./") ? path + 2 : path);
}

static int create_image_file(struct printer *printer, const char *extension, char **path)
{
    int fd;
    folder_make(printer->folder, 0777);
    do {
        free(*path);
        *path = text_format("%s/%s-%u.%s", printer->folder, printer->stem, ++printer->last_image, extension);
        fd = open(*path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    } while (fd < 0 && errno == EEXIST);
    return fd;
}

static void save_image(struct printer *printer, const json_t *event, const struct picture *picture,
                       const struct buffer *bytes)
{
    const char *display = json_get_text(event, "display_id");
    char *path = display && json_get_flag(event, "update", false)
                     ? text_copy(json_get_text(printer->image_paths, display))
                     : NULL;
    bool is_update = path && text_equal(strrchr(path, '.') + 1, picture->extension);
    int fd = is_update ? open(path, O_WRONLY | O_TRUNC | O_CLOEXEC)
                       : create_image_file(printer, picture->extension, &path);
    if (fd < 0 || file_write_descriptor(fd, bytes->data, bytes->size) != 0) {
        printer_remark(printer, "Cannot save %s (%s): choose another folder with --output.", path,
                       strerror(errno));
        printer->lossy = true;
    } else if (!is_update) {
        printer_saved(printer, path);
        if (display)
            json_object_set_new(printer->image_paths, display, json_string_nocheck(path));
    }
    if (fd >= 0)
        close(fd);
    free(path);
}

static void show_bundle(struct printer *printer, const json_t *event)
{
    const json_t *bundle = json_object_get(event, "data");
    for (const struct picture *picture = PICTURES; picture < PICTURES + COUNT_OF(PICTURES); picture++) {
        const json_t *data = json_object_get(bundle, picture->mime);
        struct buffer bytes = {0};
        bool found = json_is_string(data) &&
                     (picture->base64
                          ? base64_append_decoded(&bytes, json_string_value(data), json_string_length(data))
                          : buffer_append(&bytes, json_string_value(data), json_string_length(data)));
        if (found)
            save_image(printer, event, picture, &bytes);
        buffer_free(&bytes);
        if (found)
            return;
    }
    const json_t *markdown = json_object_get(bundle, "text/markdown");
    const json_t *text = markdown ? markdown : json_object_get(bundle, "text/plain");
    if (!text && json_object_size(bundle) > 0 && !printer->mentioned_browser) {
        printer->mentioned_browser = true;
        printer_remark(printer, "Some output needs a browser: to keep it, have the code write it to a file.");
    }
    write_line(printer, STDOUT_FILENO, text);
}

static void show_stream(struct printer *printer, const json_t *event)
{
    const json_t *text = json_object_get(event, "text");
    write_to(printer, text_equal(json_get_text(event, "name"), "stderr") ? STDERR_FILENO : STDOUT_FILENO,
             json_string_value(text), json_string_length(text));
}

/* The status that Python would leave with after this error, if it would print nothing; otherwise -1. */
static int quiet_exit_status(const json_t *error)
{
    const char *code = json_get_text(error, "evalue");
    if (!text_equal(json_get_text(error, "ename"), "SystemExit") || !code ||
        json_get_flag(error, "exit_message", false))
        return -1;
    if (text_equal(code, "None") || text_equal(code, "False") || text_equal(code, "True"))
        return text_equal(code, "True");
    char *end;
    long number = strtol(code, &end, 10);
    return *end == '\0' ? (unsigned char)number : -1;
}

static void show_error(struct printer *printer, const json_t *event)
{
    printer->exit_status = quiet_exit_status(event);
    if (printer->exit_status >= 0)
        return;
    const json_t *traceback = json_object_get(event, "traceback");
    if (printer->mid_line)
        write_to(printer, STDERR_FILENO, "\n", 1);
    for (size_t i = 0; i < json_array_size(traceback); i++)
        write_line(printer, STDERR_FILENO, json_array_get(traceback, i));
    if (json_array_size(traceback) == 0)
        fprintf(stderr, "%s: %s\n", json_get_text(event, "ename"), json_get_text(event, "evalue"));
}

static void show_truncated(struct printer *printer, const json_t *event)
{
    printer_remark(printer, "%lld bytes past the output limit were dropped.",
                   (long long)json_get_integer(event, "bytes", 0));
}

static void show_done(struct printer *printer, const json_t *event)
{
    const char *status = json_get_text(event, "status"), *variables = json_get_text(event, "variables");
    const char *message = json_get_text(json_object_get(event, "error"), "message");
    if (!text_equal(status, "ok") && !text_equal(status, "error") && !text_equal(status, "interrupted"))
        printer_remark(printer, "The code ended as `%s`. %s", status, message ? message : "");
    else if (message && text_equal(status, "error"))
        printer_remark(printer, "%s", message);

    if (!text_equal(status, "error"))
        printer->exit_status = -1;

    size_t undone = json_array_size(json_object_get(event, "undone"));
    if (text_equal(variables, "rolled_back") && undone > 0)
        printer_remark(printer,
                       "The variables are back as they were before this code and the %zu cell(s) before it. "
                       "Files were not changed back.",
                       undone);
    else if (text_equal(variables, "rolled_back"))
        printer_remark(
            printer,
            "The variables are back as they were before this code ran. Files were not changed back.");
    else if (text_equal(variables, "lost"))
        printer_remark(printer, "The session's variables were lost.");
}

void printer_show(struct printer *printer, const json_t *event)
{
    static void (*const VIEWS[EVENT_TYPE_COUNT])(struct printer * printer, const json_t *event) = {
        [EVENT_STREAM] = show_stream, [EVENT_DISPLAY] = show_bundle,      [EVENT_RESULT] = show_bundle,
        [EVENT_ERROR] = show_error,   [EVENT_TRUNCATED] = show_truncated, [EVENT_DONE] = show_done,
    };
    enum event_type type = event_type_of(event);
    if (VIEWS[type])
        VIEWS[type](printer, event);
}
