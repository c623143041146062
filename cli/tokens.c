/* `token`: makes, lists and revokes tokens. */
#include <stdlib.h>
#include <string.h>
#include <sysexits.h>
#include <time.h>

#include "cli/api.h"
#include "cli/columns.h"
#include "cli/commands.h"
#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

enum {
    SECONDS_PER_DAY = 86400
};

static const struct column TOKEN_COLUMNS[] = {{"ID", "id"},
                                              {"USER", "user"},
                                              {"SCOPES", "scopes"},
                                              {"SESSION", "session"},
                                              {"APPROVAL", "approval"},
                                              {"ENDS", "ends"},
                                              {"LABEL", "label"},
                                              {0}};

static json_t *choose_scopes(const struct options *options)
{
    /* An agent that could approve would let another agent's work through. */
    const char *usual = options->approval ? "execute,watch,answer" : "execute,watch,answer,approve";
    json_t *scopes = json_array();
    for (const char *at = options->scopes ? options->scopes : usual; *(at += strspn(at, ", ")) != '\0';
         at += strcspn(at, ", "))
        json_array_append_new(scopes, json_from_bytes(at, strcspn(at, ", ")));
    return scopes;
}

static json_t *describe_end(const json_t *token)
{
    time_t ends = (time_t)(json_get_integer(token, "expires_at", 0) / 1000);
    char text[32] = "never";
    struct tm local;
    if (ends != 0 && localtime_r(&ends, &local))
        strftime(text, sizeof text, "%Y-%m-%d %H:%M", &local);
    return json_string(text);
}

/* Only the token goes to standard output, so that a script can take it. */
static json_t *make(const struct endpoint *endpoint, const struct options *options, struct failure *failure)
{
    json_t *body = json_pack("{so so* so* so* so* sb}", "scopes", choose_scopes(options), "user",
                             api_text(options->user), "label", api_text(options->label), "session",
                             api_text(options->session), "expires_in_s",
                             options->days ? json_real((double)options->days * SECONDS_PER_DAY) : NULL,
                             "approval", options->approval);
    json_t *made = api_call(endpoint, "POST", "/v1/tokens", body, failure);
    if (made && !json_get_text(made, "token")) {
        json_decref(made);
        failure_set(failure, FAILURE_UNAVAILABLE,
                    "%s gave no token. Is it a gateway, and not a sign-on's page?", endpoint->url);
        return NULL;
    }
    if (!made)
        return NULL;
    json_t *end = describe_end(made);
    puts(json_get_text(made, "token"));
    fprintf(stderr, "Made the token %s for %s. It is not shown again. Ends: %s.\n", json_get_text(made, "id"),
            json_get_text(made, "user"), json_string_value(end));
    json_decref(end);
    return made;
}

static json_t *list(const struct endpoint *endpoint, const struct options *options, struct failure *failure)
{
    json_t *tokens = api_list(endpoint, "tokens", options->user, failure);
    for (size_t i = 0; i < json_array_size(tokens); i++)
        json_object_set_new(json_array_get(tokens, i), "ends", describe_end(json_array_get(tokens, i)));
    if (tokens)
        columns_print(TOKEN_COLUMNS, tokens);
    return tokens;
}

static json_t *revoke_one(const struct endpoint *endpoint, const struct options *options,
                          struct failure *failure)
{
    char *id = api_escape(options->argument), *path = text_format("/v1/tokens/%s", id);
    json_t *reply = api_call(endpoint, "DELETE", path, NULL, failure);
    if (reply)
        printf("Revoked %s.\n", options->argument);
    else if (failure->code == FAILURE_NOT_FOUND)
        failure_hint(failure, "`kernelgate token list --user NAME` shows the ids.");
    free(path);
    free(id);
    return reply;
}

static const struct verb {
    const char *name, *usage;
    json_t *(*run)(const struct endpoint *endpoint, const struct options *options, struct failure *failure);
} VERBS[] = {
    {"make", "make [--user NAME] [--label TEXT] [--days COUNT] [--scopes LIST] [--session NAME] [--approval]",
     make},
    {"list", "list [--user NAME]", list},
    {"revoke", "revoke ID", revoke_one},
};

/* A flag that is silently ignored would, say, make `list --session` seem to filter. */
static bool fits(const struct verb *verb, const struct options *options)
{
    bool shapes_token =
        options->label || options->days || options->scopes || options->session || options->approval;
    if (verb->run == revoke_one)
        return options->argument && options->argument[0] != '\0' && !shapes_token && !options->user;
    return !options->argument && (verb->run == make || !shapes_token);
}

int command_token(struct options *options)
{
    struct failure failure;
    const struct verb *verb = VERBS;
    while (verb < VERBS + COUNT_OF(VERBS) && !text_equal(verb->name, options->operand))
        verb++;
    if (verb == VERBS + COUNT_OF(VERBS)) {
        failure_set(&failure, FAILURE_BAD_REQUEST, "token takes make, list or revoke, not `%s`.",
                    options->operand);
        return command_fail(&failure, EX_USAGE);
    }
    if (!fits(verb, options)) {
        failure_set(&failure, FAILURE_BAD_REQUEST, "Usage: kernelgate token %s", verb->usage);
        return command_fail(&failure, EX_USAGE);
    }
    struct endpoint endpoint;
    json_t *reply = endpoint_open(&endpoint, options->settings, &failure) == 0
                        ? verb->run(&endpoint, options, &failure)
                        : NULL;
    endpoint_close(&endpoint);
    if (!reply)
        return command_fail(&failure, EXIT_FAILURE);
    json_decref(reply);
    return EXIT_SUCCESS;
}
