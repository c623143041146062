/* Packs a request into the memory files that a run is given, and unpacks what it fetched; see program_task.h.
 */
#include "worker/programs/internal.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "kernelgate/aliases.h"
#include "kernelgate/file.h"
#include "kernelgate/json.h"
#include "kernelgate/text.h"

enum {
    LARGE_BYTES = 256 * 1024
};

static const json_t *input_of(const json_t *request, size_t index)
{
    const json_t *cases = json_object_get(request, "cases");
    return json_object_get(cases ? json_array_get(cases, index) : request, "stdin");
}

bool task_is_large(const json_t *request, size_t index)
{
    const json_t *files = json_object_get(request, "files");
    return json_string_length(input_of(request, index)) + (files ? json_rough_size(files, LARGE_BYTES) : 0) >
           LARGE_BYTES;
}

/* A wrong guess costs only time. */
bool task_wants_numpy(const json_t *request)
{
    const json_t *code = json_object_get(request, "code");
    return code && memmem(json_string_value(code), json_string_length(code), "numpy", strlen("numpy"));
}

static bool leads_up(const char *path)
{
    for (const char *dots = path; (dots = strstr(dots, "..")); dots++)
        if ((dots == path || dots[-1] == '/') && (dots[2] == '/' || dots[2] == '\0'))
            return true;
    return false;
}

/* The path as the program names it, to free(); or NULL with `failure`. */
static char *resolve(const struct run *run, const char *path, size_t size, struct failure *failure)
{
    const struct program_template *template = &run->slot->template;
    bool is_plain = size > 0 && size < PATH_MAX / 2 && strlen(path) == size && !leads_up(path);
    if (is_plain && path[0] != '/')
        return text_copy(path);
    if (is_plain && path_is_within(path, INNER_HOME))
        return text_format("%s%s", template->home, path + strlen(INNER_HOME));
    if (is_plain && alias_strip(ALIASES_ALL, path))
        return text_format("%s%s", template->home, alias_strip(ALIASES_ALL, path));
    if (is_plain && path_is_within(path, "/tmp"))
        return text_format("%s%s", template->tmp, path + strlen("/tmp"));
    failure_set(failure, FAILURE_BAD_REQUEST, "\"%.200s\" is not a path in the program's folders", path);
    failure_hint(failure, "Give a path without .. that is relative, or lies in " INNER_HOME " or /tmp.");
    return NULL;
}

static void add_record(struct buffer *task, size_t index, const char *path, const char *data, size_t size)
{
    struct task_record record = {size, (uint32_t)strlen(path) + 1, (uint32_t)index};
    buffer_append(task, &record, sizeof record);
    buffer_append(task, path, record.path_size);
    if (size > 0)
        buffer_append(task, data, size);
}

static int add_files(struct run *run, struct buffer *task, json_t *files, struct failure *failure)
{
    const char *name;
    json_t *text;
    json_object_foreach(files, name, text)
    {
        if (!json_is_string(text))
            continue;
        struct buffer data = {0};
        char *path = resolve(run, name, strlen(name), failure);
        if (!path)
            return failure->code;
        bool is_base64 = base64_append_decoded(&data, json_string_value(text), json_string_length(text));
        add_record(task, json_array_size(run->file_names), path, data.data, data.size);
        ADD_STRINGS(run->file_names, name);
        buffer_free(&data);
        free(path);
        if (!is_base64)
            return failure_set(failure, FAILURE_BAD_REQUEST, "the file \"%.200s\" is not base64", name);
    }
    return 0;
}

static int add_fetches(const struct run *run, struct buffer *task, struct failure *failure)
{
    for (size_t i = 0; i < json_array_size(run->fetch); i++) {
        const json_t *name = json_array_get(run->fetch, i);
        char *path = resolve(run, json_string_value(name), json_string_length(name), failure);
        if (!path)
            return failure->code;
        add_record(task, i, path, NULL, 0);
        free(path);
    }
    return 0;
}

/* It is sealed, so that a program cannot keep memory in it. -1 with errno. */
static int open_in_memory(const char *name, const char *data, size_t size)
{
    int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0 || (file_write_descriptor(fd, data, size) == 0 && lseek(fd, 0, SEEK_SET) == 0 &&
                   fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) == 0))
        return fd;
    int error = errno;
    close(fd);
    errno = error;
    return -1;
}

static int open_descriptors(struct run *run, const struct buffer *task, const json_t *input,
                            struct failure *failure)
{
    if ((run->fds[RUN_TASK] = open_in_memory("task", task->data, task->size)) < 0 ||
        (run->fds[RUN_INPUT] = open_in_memory("stdin", json_string_value(input), json_string_length(input))) <
            0 ||
        (json_array_size(run->fetch) > 0 &&
         (run->fds[RUN_FETCHED] = memfd_create("fetched", MFD_CLOEXEC)) < 0))
        return failure_set(failure, FAILURE_UNAVAILABLE, "the worker could not hold the program: %s",
                           strerror(errno));
    return 0;
}

int task_pack(struct run *run, const json_t *request, size_t index, struct failure *failure)
{
    const json_t *code = json_object_get(request, "code");
    const json_t *source = code ? code : json_object_get(request, "command");
    const char *script = code ? PROGRAM_SCRIPT : PROGRAM_SHELL_SCRIPT;
    run->file_names = json_pack("[s]", script);
    run->fetch = json_incref(json_object_get(request, "fetch"));

    struct task_header header = {.shared_memory_bytes = run->limits.memory_bytes + MB,
                                 .fetch_bytes = run->limits.output_bytes,
                                 .is_command = !code,
                                 .fetch_count = (uint32_t)json_array_size(run->fetch)};
    struct buffer task = {0};
    buffer_append(&task, &header, sizeof header);
    add_record(&task, 0, script, json_string_value(source), json_string_length(source));
    int rv = add_files(run, &task, json_object_get(request, "files"), failure);
    header.file_count = (uint32_t)json_array_size(run->file_names);
    memcpy(task.data, &header, sizeof header);
    if (rv == 0 && (rv = add_fetches(run, &task, failure)) == 0)
        rv = open_descriptors(run, &task, input_of(request, index), failure);
    buffer_free(&task);
    return rv;
}

/* Returns the sum of their sizes. */
static int64_t add_fetched(const struct run *run, struct buffer *records, json_t *files)
{
    int64_t total_bytes = 0;
    struct task_record record;
    while (records->size >= sizeof record) {
        memcpy(&record, records->data, sizeof record);
        buffer_consume(records, sizeof record);
        const char *name = json_string_value(json_array_get(run->fetch, record.index));
        if (!name || record.data_size > records->size)
            break;
        struct buffer text = {0};
        base64_append(&text, records->data, record.data_size);
        json_object_set_new(files, name, json_stringn_nocheck(text.data ? text.data : "", text.size));
        buffer_free(&text);
        buffer_consume(records, record.data_size);
        total_bytes += (int64_t)record.data_size;
    }
    return total_bytes;
}

json_t *task_unpack_fetched(const struct run *run, struct failure *failure)
{
    int fd = run->fds[RUN_FETCHED];
    json_t *files = json_object();
    struct buffer records = {0};
    int rv = 0;
    if (fd >= 0 && (lseek(fd, 0, SEEK_SET) != 0 || file_read_descriptor(fd, &records) != 0)) {
        rv = failure_set(failure, FAILURE_UNAVAILABLE, "the fetched files were lost: %s", strerror(errno));
    } else if (add_fetched(run, &records, files) > run->limits.output_bytes) {
        failure_set(failure, FAILURE_TOO_LARGE, "the files to fetch come to more than %g MB",
                    (double)run->limits.output_bytes / MB);
        rv = failure_hint(failure, "Fetch less, or have the operator raise limits.output_mb.");
    }
    buffer_free(&records);
    if (rv == 0)
        return files;
    json_decref(files);
    return NULL;
}
