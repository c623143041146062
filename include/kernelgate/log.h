/* One line for each thing worth knowing, on standard error: JSON, or plain text on a terminal. */
#ifndef KERNELGATE_LOG_H
#define KERNELGATE_LOG_H

#include <jansson.h>

enum log_level {
    LOG_LEVEL_DEBUG,
    LOG_LEVEL_INFO,
    LOG_LEVEL_WARNING,
    LOG_LEVEL_ERROR
};

struct settings;
void log_configure(const struct settings *settings, const char *component);

/* Takes `fields`, an object or NULL, such as json_pack("{ss}", "session", name). Never pass a secret. */
void log_write(enum log_level level, json_t *fields, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#define log_debug(...) log_write(LOG_LEVEL_DEBUG, NULL, __VA_ARGS__)
#define log_info(...) log_write(LOG_LEVEL_INFO, NULL, __VA_ARGS__)
#define log_warning(...) log_write(LOG_LEVEL_WARNING, NULL, __VA_ARGS__)
#define log_error(...) log_write(LOG_LEVEL_ERROR, NULL, __VA_ARGS__)

#endif
