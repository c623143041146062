/* The command line's flags. Most are short names for settings. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include <stdio.h>

#include "kernelgate/settings.h"

struct options {
    const char *command;
    struct settings *settings;
    bool help;
    bool on_demand;  /* For the `up` that another command starts. */
    bool no_browser; /* For `notebook`. */
    bool in_force;   /* For `settings`. */

    const char *notebook; /* For the `up` that `notebook` becomes: the file that its link opens. */

    /* For `run`. The strings point into argv. */
    const char *code;
    const char *session;
    const char *environment;
    const char *output;
    json_t *uploads;
    long history;

    const char *mark, *before; /* For `mark` and `rewind`. */
    bool files;

    const char *terminal; /* For `shell`. */
    const char *into;     /* For `fork`. */
    long count;
    bool live;

    const char *tools; /* For `mcp`. */

    const char *user; /* For an admin's `status`, `close` and `token`. */

    const char *label, *scopes; /* For `token`. */
    long days;
    bool approval;

    const char *operand;  /* The first word that is not a flag. */
    const char *argument; /* The second. */
};

/*
 * Reads the settings file, the environment and then the flags; `argv[0]` is the command. `flags` lists the
 * long names that it takes besides those that name settings. Free the options whether or not this succeeds.
 */
int options_parse(struct options *options, int argc, char **argv, const char *flags, struct failure *failure);
void options_free(struct options *options);

/* Prints a line for each of `flags`, and for those that every command takes. */
void options_describe(FILE *out, const char *flags);

#endif
