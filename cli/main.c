#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sysexits.h>

#include "cli/commands.h"
#include "common/settings/table.h"
#include "kernelgate/log.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

static int print_settings(struct options *options)
{
    struct buffer text = {0};
    if (options->in_force)
        settings_describe_in_force(&text, options->settings);
    else
        settings_describe_toml(&text);
    fputs(text.data, stdout);
    buffer_free(&text);
    return 0;
}

#define CLIENT_FLAGS "url token state-dir"

static const struct subcommand {
    const char *name;
    const char *operand; /* In brackets if it is optional. */
    const char *summary;
    const char *flags;
    int (*run)(struct options *options);
    bool takes_argument; /* After its operand. */
} COMMANDS[] = {
    {"up", NULL, "Start Redis, a worker and a gateway, and print the link to open.",
     "listen token state-dir folder python redis on-demand", command_up},
    {"notebook", "[PATH]", "Open the notebook on a folder or an .ipynb file, by default on this folder.",
     "no-browser listen token state-dir python", command_notebook},
    {"gateway", NULL, "Serve clients, on any host that reaches Redis.", "redis listen token",
     command_gateway},
    {"worker", NULL, "Hold sessions, on any host that reaches Redis.", "redis name state-dir python",
     command_worker},
    {"run", "[FILE | -c CODE | -]", "Run a script or a notebook, streaming its output.",
     "code session environment history upload output url token state-dir python", command_run},
    {"shell", "SESSION", "Open a terminal in a session, making it if need be. Ctrl-] leaves it running.",
     "terminal " CLIENT_FLAGS, command_shell},
    {"mcp", NULL, "Serve MCP on standard input and output.", "tools python " CLIENT_FLAGS, command_mcp},
    {"status", NULL, "Show the workers, the users and your sessions.", "user " CLIENT_FLAGS, command_status},
    {"pause", "SESSION", "Save a session and end its processes.", CLIENT_FLAGS, command_on_session},
    {"resume", "SESSION", "Bring back a paused or lost session.", CLIENT_FLAGS, command_on_session},
    {"fork", "SESSION", "Make copies of a session.", "into live count mark " CLIENT_FLAGS,
     command_on_session},
    {"mark", "SESSION", "Name a session's present state, to rewind to it later.", "mark " CLIENT_FLAGS,
     command_on_points},
    {"unmark", "SESSION", "Drop a mark.", "mark " CLIENT_FLAGS, command_on_points},
    {"rewind", "SESSION", "Undo a session's last cell, or go back to a mark.",
     "mark files before " CLIENT_FLAGS, command_on_points},
    {"points", "SESSION", "List the cells that can be undone, and the marks.", CLIENT_FLAGS,
     command_on_points},
    {"close", "SESSION", "End a session, and delete its variables and files.", "user " CLIENT_FLAGS,
     command_on_session},
    {"token", "make | list | revoke ID", "Make, list or revoke tokens.",
     "user label days scopes session approval " CLIENT_FLAGS, command_token, .takes_argument = true},
    {"drain", "WORKER", "Move a worker's sessions to the others.", CLIENT_FLAGS, command_drain},
    {"backup", "FILE", "Put all that up keeps into one file, running or not. - is standard output.",
     "state-dir", command_backup},
    {"restore", "FILE", "Fill an empty state folder from a backup. - is standard input.", "state-dir",
     command_restore},
    {"doctor", NULL, "Check all that up needs, run a cell, and say how to mend what fails.",
     "listen redis state-dir python", command_doctor},
    {"notify", NULL, "Post a test message to notify.url.", "", command_notify},
    {"prepare", NULL, "Build the environments without starting anything.", "state-dir", command_prepare},
    {"settings", NULL, "Print every setting with its default, as TOML.", "in-force", print_settings},
};

static void describe_commands(FILE *out)
{
    fputs("kernelgate gives people and agents Python sessions that stay alive.\n\n"
          "Usage: kernelgate COMMAND [FLAGS]\n\n",
          out);
    for (const struct subcommand *command = COMMANDS; command < COMMANDS + COUNT_OF(COMMANDS); command++)
        fprintf(out, "  %-10s%s\n", command->name, command->summary);
    fputs("\n`kernelgate COMMAND --help` lists a command's flags, and `kernelgate --version` gives the "
          "version.\n",
          out);
}

static int check_operand(const struct subcommand *command, const struct options *options,
                         struct failure *failure)
{
    const char *operand = options->operand;
    if (operand && !command->operand)
        return failure_set(failure, FAILURE_BAD_REQUEST, "%s does not expect `%s`.", command->name, operand);
    if (options->argument && !command->takes_argument)
        return failure_set(failure, FAILURE_BAD_REQUEST, "%s does not expect `%s`.", command->name,
                           options->argument);
    if (!operand && command->operand && command->operand[0] != '[')
        return failure_set(failure, FAILURE_BAD_REQUEST, "Usage: kernelgate %s %s", command->name,
                           command->operand);
    return 0;
}

static int run_command(const struct subcommand *command, int argc, char **argv)
{
    struct options options;
    struct failure failure;
    int status = 0;
    if (options_parse(&options, argc, argv, command->flags, &failure) != 0 ||
        (!options.help && check_operand(command, &options, &failure) != 0)) {
        status = command_fail(&failure, EX_USAGE);
    } else if (options.help) {
        printf("%s\n\nUsage: kernelgate %s [FLAGS] %s\n\n", command->summary, command->name,
               command->operand ? command->operand : "");
        options_describe(stdout, command->flags);
    } else {
        log_configure(options.settings, command->name);
        status = command->run(&options);
    }
    options_free(&options);
    return status;
}

int main(int argc, char **argv)
{
    signal(SIGPIPE, SIG_IGN);
    /* `up` starts its children as /proc/self/exe, which ps would show as "exe". */
    prctl(PR_SET_NAME, "kernelgate");

    if (argc < 2) {
        describe_commands(stderr);
        return EX_USAGE;
    }
    if (text_equal(argv[1], "--help") || text_equal(argv[1], "-h") || text_equal(argv[1], "help")) {
        describe_commands(stdout);
        return 0;
    }
    if (text_equal(argv[1], "--version")) {
        puts("kernelgate " KERNELGATE_VERSION);
        return 0;
    }
    for (const struct subcommand *command = COMMANDS; command < COMMANDS + COUNT_OF(COMMANDS); command++) {
        if (text_equal(command->name, argv[1]))
            return run_command(command, argc - 1, argv + 1);
    }
    fprintf(stderr, "kernelgate: There is no command `%s`. See `kernelgate --help`.\n", argv[1]);
    return EX_USAGE;
}
