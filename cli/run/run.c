/* `run`: a session, the files that go in, the code, and the files that come out. */
#include <stdlib.h>
#include <string.h>
#include <sysexits.h>
#include <unistd.h>

#include "cli/api.h"
#include "cli/commands.h"
#include "cli/run/files.h"
#include "cli/run/player.h"
#include "cli/run/source.h"
#include "kernelgate/crypto.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/requests.h"
#include "kernelgate/text.h"

enum {
    EXIT_INTERRUPTED = 130
};

static json_t *load_cells(const struct options *options, struct failure *failure)
{
    if (options->code && !options->operand)
        return source_parse("The code", options->code, strlen(options->code), failure);
    if (!options->code && (options->operand || !isatty(STDIN_FILENO)))
        return source_load(options->operand ? options->operand : "-", failure);
    failure_set(failure, FAILURE_BAD_REQUEST,
                "Give run one thing to run: a FILE, -c CODE, or - for standard input.");
    return NULL;
}

static void close_session(const struct endpoint *endpoint, const char *session)
{
    struct failure ignored; /* An idle session expires anyway. */
    char *path = text_format("/v1/sessions/%s", session);
    json_decref(api_call(endpoint, "DELETE", path, NULL, &ignored));
    free(path);
}

/* What saved images and files are named after. */
static char *output_stem(const char *operand)
{
    const char *name = operand && !text_equal(operand, "-") ? basename(operand) : "output";
    const char *dot = strrchr(name, '.');
    return memory_copy(name, dot && dot != name ? (size_t)(dot - name) : strlen(name));
}

static int exit_status(enum play_result result, const struct printer *printer)
{
    if (result == PLAY_INTERRUPTED)
        return EXIT_INTERRUPTED;
    if (result == PLAY_FAILED && printer->exit_status >= 0 && !printer->lossy)
        return printer->exit_status;
    return result == PLAY_OK && !printer->lossy ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int run_in_session(const struct endpoint *endpoint, const char *session, const struct options *options,
                          const json_t *cells)
{
    char *stem = output_stem(options->operand);
    struct printer printer = {options->output, stem, .image_paths = json_object(), .exit_status = -1};
    json_t *written = json_object();
    struct failure failure;

    enum play_result result = PLAY_FAILED;
    if (run_files_upload(endpoint, session, options->uploads, &failure) != 0)
        command_fail(&failure, EXIT_FAILURE);
    else
        result = player_run(endpoint, session, cells, &printer, written);

    bool keep =
        options->session || result == PLAY_ABANDONED || (result == PLAY_INTERRUPTED && !printer.broken);
    if (!keep && !run_files_download(endpoint, session, written, &printer))
        keep = printer.lossy = true;
    if (!keep)
        close_session(endpoint, session);
    else if (!options->session || result == PLAY_ABANDONED)
        printer_remark(&printer,
                       "The session is kept%s. Go on in it with: kernelgate run --session %s -c CODE",
                       result == PLAY_ABANDONED ? ", and the code may still be running" : "", session);
    json_decref(written);
    json_decref(printer.image_paths);
    free(stem);
    return exit_status(result, &printer);
}

/* The first cell is told what the loss cost. */
static json_t *create_or_resume(const struct endpoint *endpoint, const char *session,
                                const struct options *options, struct failure *failure)
{
    const char *environment = options->environment;
    json_t *body = json_pack("{so so*}", "session", api_text(session), "environment", api_text(environment));
    if (options->history > 0)
        json_object_set_new(body, "history", json_integer(options->history));
    json_t *reply = api_call(endpoint, "POST", "/v1/sessions", body, failure);
    /* An older gateway drops the option. */
    if (reply && environment && !text_equal(environment, request_environment(reply))) {
        if (json_get_flag(reply, "created", false))
            close_session(endpoint, session);
        json_decref(reply);
        failure_set(failure, FAILURE_CONFLICT,
                    "This server has no environments. Its operator can upgrade it.");
        return NULL;
    }
    if (!text_equal(json_get_text(reply, "state"), "lost"))
        return reply;
    json_decref(reply);
    char *path = text_format("/v1/sessions/%s/resume", session);
    reply = api_call(endpoint, "POST", path, json_object(), failure);
    free(path);
    return reply;
}

int command_run(struct options *options)
{
    struct failure failure;
    json_t *cells = run_files_check(options->uploads, &failure) == 0 ? load_cells(options, &failure) : NULL;
    if (!cells)
        return command_fail(&failure, EX_USAGE);

    char made_up[] = "run-XXXXXXXX";
    crypto_random_hex(made_up + strlen("run-"), sizeof made_up - strlen("run-"));
    const char *session = options->session ? options->session : made_up;
    struct endpoint endpoint;
    json_t *created = NULL;
    if (endpoint_open(&endpoint, options->settings, &failure) == 0)
        created = create_or_resume(&endpoint, session, options, &failure);
    int status =
        created ? run_in_session(&endpoint, session, options, cells) : command_fail(&failure, EXIT_FAILURE);
    endpoint_close(&endpoint);
    json_decref(created);
    json_decref(cells);
    return status;
}
