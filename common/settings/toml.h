#ifndef COMMON_SETTINGS_TOML_H
#define COMMON_SETTINGS_TOML_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A TOML text as JSON text, to free(); or NULL, with the reason and its line in `error`. */
char *toml_to_json(const char *text, size_t size, char *error, size_t error_size);

#ifdef __cplusplus
}
#endif

#endif
