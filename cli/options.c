#include "cli/options.h"

#include <getopt.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/settings/table.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

/* getopt_long reports a flag as this plus its row's index. */
enum {
    FIRST_FLAG = 1000
};

#define INTO(name) .member = offsetof(struct options, name)

static const struct flag {
    const char *name;
    const char *value; /* NULL if it takes none. */
    const char *help;
    const char *setting;
    char letter;
    size_t member; /* Of the options: a string if it takes a value, or else a bool. 0 for none. */
} FLAGS[] = {
    {"code", "CODE", "run this code instead of a file (also -c)", .letter = 'c', INTO(code)},
    {"session", "NAME", "the session to run in, which is made if need be and kept; or a token's only one",
     INTO(session)},
    {"environment", "NAME", "run in this environment, of those that the workers offer", INTO(environment)},
    {"upload", "FILE", "copy a file into the session's folder first (repeatable)"},
    {"output", "FOLDER", "where images and files are saved (default: here)"},
    {"terminal", "NAME", "which of the session's terminals (default: main)", INTO(terminal)},
    {"into", "NAME", "the name of the copy, or with --count the start of their names", INTO(into)},
    {"live", NULL, "fork the running process: exact, and sharing memory and files until written", INTO(live)},
    {"count", "COUNT", "how many copies"},
    {"history", "COUNT", "let this many cells of a new session be undone"},
    {"mark", "NAME", "the mark's name", INTO(mark)},
    {"before", "EXECUTION", "undo this cell and all after it (default: the last)", INTO(before)},
    {"files", NULL, "put the session's folder back as it was at the mark too", INTO(files)},
    {"tools", "SET", "core, the short list for running code, or all (default: all)", INTO(tools)},
    {"user", "NAME", "which user, for an admin (default: yourself)", INTO(user)},
    {"label", "TEXT", "a note to know the token by", INTO(label)},
    {"days", "COUNT", "how long the token lasts (default: until it is revoked)"},
    {"scopes", "LIST", "of execute,watch,answer,approve,admin (default: the first four)", INTO(scopes)},
    {"approval", NULL, "make the token's work wait for a person, and leave out the scope approve",
     INTO(approval)},
    {"url", "URL", "the gateway (default: the local up)", "client.url"},
    {"redis", "URL", "redis[s]://[user:password@]host:port[/db] or unix:///path", "redis.url"},
    {"listen", "HOST:PORT", "the address to serve (default: 127.0.0.1:8787; for notebook, another port)",
     "gateway.listen"},
    {"token", "TOKEN", "the token; KERNELGATE_TOKEN keeps it out of the process list", "auth.token"},
    {"name", "NAME", "the worker's name (default: the host's)", "worker.name"},
    {"state-dir", "FOLDER", "where kernelgate keeps its data", "state.dir"},
    {"folder", "FOLDER", "serve a folder of yours as the workspace `default`", "workspaces.folder"},
    {"python", "PATH", "a Python with IPython and cloudpickle (default: one is built)", "python.path"},
    {"no-browser", NULL, "only print the link", INTO(no_browser)},
    {"on-demand", NULL, "stop when the last run or mcp command has ended", INTO(on_demand)},
    {"in-force", NULL, "show the values in force and their sources, with secrets masked", INTO(in_force)},
    {"config", "FILE", "read settings from a TOML file (or KERNELGATE_CONFIG)"},
    {"set", "SECTION.KEY=VALUE", "change any one setting (repeatable)"},
    {"help", NULL, "show this", .letter = 'h'},
};

static bool is_listed(const char *flags, const char *name)
{
    char *list = text_format(" %s config set help ", flags), *word = text_format(" %s ", name);
    bool listed = strstr(list, word) != NULL;
    free(list);
    free(word);
    return listed;
}

void options_describe(FILE *out, const char *flags)
{
    for (const struct flag *flag = FLAGS; flag < FLAGS + COUNT_OF(FLAGS); flag++) {
        if (!is_listed(flags, flag->name))
            continue;
        int width = fprintf(out, "  --%s %s", flag->name, flag->value ? flag->value : "");
        fprintf(out, "%*s%s\n", 28 - width, "", flag->help);
    }
}

static int set_any(struct settings *settings, const char *assignment, struct failure *failure)
{
    const char *equals = strchr(assignment, '=');
    if (!equals)
        return failure_set(failure, FAILURE_BAD_REQUEST, "--set takes SECTION.KEY=VALUE, and %s has no =.",
                           assignment);
    char *name = memory_copy(assignment, equals - assignment);
    int rv = settings_set(settings, name, equals + 1, failure);
    free(name);
    return rv;
}

static int set_number(long *number, long least, const char *value, const char *wanted,
                      struct failure *failure)
{
    char *end;
    *number = strtol(value, &end, 10);
    if (end == value || *end != '\0' || *number < least)
        return failure_set(failure, FAILURE_BAD_REQUEST, "%s, not `%s`.", wanted, value);
    return 0;
}

static int apply(struct options *options, const struct flag *flag, const char *value, struct failure *failure)
{
    if (flag->setting)
        return settings_set(options->settings, flag->setting, value, failure);
    if (text_equal(flag->name, "set"))
        return set_any(options->settings, value, failure);
    if (text_equal(flag->name, "history"))
        return set_number(&options->history, 0, value, "--history takes a number of cells", failure);
    if (text_equal(flag->name, "count"))
        return set_number(&options->count, 1, value, "--count takes a number of copies", failure);
    if (text_equal(flag->name, "days"))
        return set_number(&options->days, 1, value, "--days takes a number of days", failure);
    void *member = (char *)options + flag->member;
    if (flag->member && flag->value)
        *(const char **)member = value;
    else if (flag->member)
        *(bool *)member = true;
    else if (text_equal(flag->name, "output"))
        options->output = value[0] != '\0' ? value : ".";
    else if (text_equal(flag->name, "upload"))
        json_array_append_new(options->uploads, json_string_nocheck(value));
    return 0;
}

/* The flag behind a result of getopt_long, or NULL. */
static const struct flag *find_flag(int found)
{
    for (size_t i = 0; i < COUNT_OF(FLAGS); i++) {
        if (found == FIRST_FLAG + (int)i || found == FLAGS[i].letter)
            return &FLAGS[i];
    }
    return NULL;
}

/* The next flag, or NULL at the end or on a failure. */
static const struct flag *next_flag(int argc, char **argv, const char *flags, struct failure *failure)
{
    struct option known[COUNT_OF(FLAGS) + 1] = {0};
    for (size_t i = 0; i < COUNT_OF(FLAGS); i++)
        known[i] = (struct option){FLAGS[i].name, FLAGS[i].value != NULL, NULL, FIRST_FLAG + (int)i};
    int found = getopt_long(argc, argv, ":c:h", known, NULL);
    if (found == -1)
        return NULL;

    const char *word = argv[optind - 1];
    const struct flag *flag = find_flag(found);
    if (found == ':')
        failure_set(failure, FAILURE_BAD_REQUEST, "%s needs a value.", word);
    else if (!flag && optopt > 0 && optopt < FIRST_FLAG)
        failure_set(failure, FAILURE_BAD_REQUEST, "There is no flag -%c.", optopt);
    else if (!flag)
        failure_set(failure, FAILURE_BAD_REQUEST, "There is no flag %.*s.", (int)strcspn(word, "="), word);
    else if (!flag->setting && !is_listed(flags, flag->name))
        failure_set(failure, FAILURE_BAD_REQUEST, "%s does not take --%s.", argv[0], flag->name);
    else
        return flag;
    failure_hint(failure, "See `kernelgate %s --help`.", argv[0]);
    return NULL;
}

int options_parse(struct options *options, int argc, char **argv, const char *flags, struct failure *failure)
{
    *options = (struct options){
        .command = argv[0], .settings = settings_new(), .uploads = json_array(), .output = "."};
    failure->code = FAILURE_NONE;

    /* Flags outrank the file that one of them names, so they are read twice. */
    const char *config = getenv("KERNELGATE_CONFIG");
    const struct flag *flag;
    for (optind = 0; (flag = next_flag(argc, argv, flags, failure));) {
        if (text_equal(flag->name, "config"))
            config = optarg;
        options->help |= text_equal(flag->name, "help");
    }
    if (failure->code != FAILURE_NONE || options->help)
        return failure->code;
    if (config && config[0] != '\0' && settings_load_file(options->settings, config, failure) != 0)
        return failure->code;
    if (settings_load_environment(options->settings, environ, failure) != 0)
        return failure->code;
    for (optind = 0; (flag = next_flag(argc, argv, flags, failure));) {
        char *source = text_format("--%s", flag->name);
        settings_name_source(options->settings, source);
        free(source);
        if (apply(options, flag, optarg ? optarg : "", failure) != 0)
            return failure->code;
    }
    settings_name_source(options->settings, NULL);
    options->operand = argv[optind];
    options->argument = optind < argc ? argv[optind + 1] : NULL;
    if (optind + 2 < argc)
        return failure_set(failure, FAILURE_BAD_REQUEST, "%s does not expect `%s`.", argv[0],
                           argv[optind + 2]);
    return 0;
}

void options_free(struct options *options)
{
    settings_free(options->settings);
    json_decref(options->uploads);
}
