/* Between notebooks' names, which are any text, and their files' paths. No I/O. Each result is to free(). */
#ifndef GATEWAY_DOORS_NOTEBOOKS_NAMES_H
#define GATEWAY_DOORS_NOTEBOOKS_NAMES_H

#include <jansson.h>

/* The name without what a file's name cannot hold, or would be hidden by. */
char *name_made_safe(const char *name);
char *name_of_file(const char *path);
/* "" for the top. */
char *folder_of_file(const char *path);
/* FOLDER/NAME.ipynb, or else "NAME 2" and so on: the first that is `own` or none of the folder's `entries`.
 */
char *path_for_name(const char *folder, const char *name, const json_t *entries, const char *own);

#endif
