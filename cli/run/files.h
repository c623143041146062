/* The files that `run` copies into a session, and out of it. */
#ifndef CLI_RUN_FILES_H
#define CLI_RUN_FILES_H

#include "cli/endpoint.h"
#include "cli/run/printer.h"

/* Finds the mistakes in a list of local paths before anything is started. */
int run_files_check(const json_t *paths, struct failure *failure);
int run_files_upload(const struct endpoint *endpoint, const char *session, const json_t *paths,
                     struct failure *failure);

/* Saves the files that the keys of `written` name. False, after a remark, if any was left behind. */
bool run_files_download(const struct endpoint *endpoint, const char *session, json_t *written,
                        struct printer *printer);

#endif
