/* Runs cells in turn in a session until one fails, answering prompts from standard input. */
#ifndef CLI_RUN_PLAYER_H
#define CLI_RUN_PLAYER_H

#include "cli/endpoint.h"
#include "cli/run/printer.h"

enum play_result {
    PLAY_OK,
    PLAY_FAILED,
    PLAY_INTERRUPTED,
    PLAY_ABANDONED, /* The code may still be running. */
};

/* Adds the paths that the cells wrote to the object `written`, as its keys. */
enum play_result player_run(const struct endpoint *endpoint, const char *session, const json_t *cells,
                            struct printer *printer, json_t *written);

#endif
