/* `run`: a session, the files that go in, the code, and the files that come out. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sysexits.h>
#include <unistd.h>

#include "cli/api.h"
#include "cli/commands.h"
#include "cli/run/player.h"
#include "cli/run/source.h"
#include "kernelgate/crypto.h"
#include "kernelgate/file.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    EXIT_INTERRUPTED = 130
};

static json_t *load_cells(const struct options *options, struct failure *failure)
{
    if (options->code != NULL && options->operand == NULL)
        return source_parse("The code", options->code, strlen(options->code), failure);
    if (options->code == NULL && (options->operand != NULL || !isatty(STDIN_FILENO)))
        return source_load(options->operand != NULL ? options->operand : "-", failure);
    failure_set(failure, FAILURE_BAD_REQUEST,
                "Give run one thing to run: a FILE, -c CODE, or - for standard input.");
    return NULL;
}

static int upload_files(const struct connection *connection, const char *session, const json_t *paths,
                        struct failure *failure)
{
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *path = json_string_value(json_array_get(paths, i));
        struct stat found;
        if (stat(path, &found) == 0 && S_ISDIR(found.st_mode))
            return failure_set(failure, FAILURE_BAD_REQUEST,
                               "%s is a folder: give --upload each of its files.", path);
        FILE *source = fopen(path, "rbe");
        if (source == NULL)
            return failure_set(failure, FAILURE_BAD_REQUEST, "Cannot read %s: %s.", path, strerror(errno));
        int rv = api_upload(connection, session, basename(path), source, failure);
        fclose(source);
        if (rv != 0)
            return rv;
    }
    return 0;
}

static int download_file(const struct connection *connection, const char *session, const char *name,
                         const char *path, struct failure *failure)
{
    char *parent = memory_copy(path, strrchr(path, '/') - path);
    FILE *target = folder_make(parent, 0777) == 0 ? fopen(path, "wbe") : NULL;
    free(parent);
    int rv = target != NULL ? api_download(connection, session, name, target, failure) : 0;
    if (target == NULL || fclose(target) != 0)
        rv = failure_set(failure, FAILURE_UNAVAILABLE, "%s.", strerror(errno));
    if (rv != 0)
        unlink(path);
    return rv;
}

/* They get a folder of their own, so that code cannot replace a file of the user's. False if one was not
 * saved. */
static bool download_files(const struct connection *connection, const char *session, json_t *written,
                           struct output *output)
{
    bool complete = true;
    const char *name;
    json_t *unused;
    json_object_foreach(written, name, unused)
    {
        if (name[0] == '.' || strstr(name, "/../") != NULL)
            continue;
        struct failure failure;
        char *path = text_format("%s/%s-files/%s", output->folder, output->stem, name);
        int rv = download_file(connection, session, name, path, &failure);
        if (rv == 0)
            output_remark(output, "Saved %s", text_starts_with(path, "./") ? path + 2 : path);
        else if (rv != FAILURE_NOT_FOUND) /* A later cell deleted it. */
            output_remark(output, "Cannot save %s: %s", path, failure.message);
        complete &= rv == 0 || rv == FAILURE_NOT_FOUND;
        free(path);
    }
    return complete;
}

static void close_session(const struct connection *connection, const char *session)
{
    struct failure ignored; /* An idle session expires anyway. */
    char *path = text_format("/v1/sessions/%s", session);
    json_decref(api_call(connection, "DELETE", path, NULL, &ignored));
    free(path);
}

static int run_in_session(const struct connection *connection, const char *session,
                          const struct options *options, const json_t *cells)
{
    const char *name = options->operand != NULL && !text_equal(options->operand, "-")
                           ? basename(options->operand)
                           : "output";
    char *stem =
        memory_copy(name, strrchr(name, '.') > name ? (size_t)(strrchr(name, '.') - name) : strlen(name));
    struct output output = {options->output, stem, .image_paths = json_object()};
    json_t *written = json_object();
    struct failure failure;

    enum play_result result = PLAY_FAILED;
    if (upload_files(connection, session, options->uploads, &failure) != 0)
        command_fail(&failure, EXIT_FAILURE);
    else
        result = player_run(connection, session, cells, &output, written);

    bool keep = options->session != NULL || result == PLAY_ABANDONED ||
                (result == PLAY_INTERRUPTED && !output.broken);
    if (!keep && !download_files(connection, session, written, &output))
        keep = output.lossy = true;
    if (!keep)
        close_session(connection, session);
    else if (options->session == NULL || result == PLAY_ABANDONED)
        output_remark(&output, "The session is kept%s. Go on in it with: kernelgate run --session %s -c CODE",
                      result == PLAY_ABANDONED ? ", and the code may still be running" : "", session);
    json_decref(written);
    json_decref(output.image_paths);
    free(stem);
    if (result == PLAY_INTERRUPTED)
        return EXIT_INTERRUPTED;
    return result == PLAY_OK && !output.lossy ? EXIT_SUCCESS : EXIT_FAILURE;
}

int command_run(struct options *options)
{
    struct failure failure;
    json_t *cells = load_cells(options, &failure);
    if (cells == NULL)
        return command_fail(&failure, EX_USAGE);

    char made_up[] = "run-XXXXXXXX";
    crypto_random_hex(made_up + strlen("run-"), sizeof made_up - strlen("run-"));
    const char *session = options->session != NULL ? options->session : made_up;
    struct connection connection;
    json_t *created = NULL;
    if (connection_open(&connection, options->settings, &failure) == 0)
        created = api_call(&connection, "POST", "/v1/sessions",
                           json_pack("{so}", "session", json_from_bytes(session, strlen(session))), &failure);
    int status = created != NULL ? run_in_session(&connection, session, options, cells)
                                 : command_fail(&failure, EXIT_FAILURE);
    connection_close(&connection);
    json_decref(created);
    json_decref(cells);
    return status;
}
