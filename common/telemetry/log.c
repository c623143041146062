#include "kernelgate/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "kernelgate/clock.h"
#include "kernelgate/json.h"
#include "kernelgate/settings.h"
#include "kernelgate/text.h"

static const char *const LEVEL_NAMES[] = {"debug", "info", "warning", "error"};

static struct {
    enum log_level level;
    bool as_json;
    const char *component;
} logger = {LOG_LEVEL_INFO, false, "kernelgate"};

void log_configure(const struct settings *settings, const char *component)
{
    const char *format = settings_text(settings, "log.format");
    logger.as_json = text_equal(format, "json") || (text_equal(format, "auto") && !isatty(STDERR_FILENO));
    logger.component = component;
    for (enum log_level level = LOG_LEVEL_DEBUG; level <= LOG_LEVEL_ERROR; level++) {
        if (text_equal(settings_text(settings, "log.level"), LEVEL_NAMES[level]))
            logger.level = level;
    }
}

static void render_json(struct buffer *line, const char *time, enum log_level level, const char *message,
                        json_t *fields)
{
    json_t *record = json_pack("{ss ss ss so}", "time", time, "level", LEVEL_NAMES[level], "component",
                               logger.component, "message", json_from_bytes(message, strlen(message)));
    json_object_update_missing(record, fields);
    json_append(line, record);
    json_decref(record);
}

static void render_text(struct buffer *line, const char *time, enum log_level level, char *message,
                        json_t *fields)
{
    /* A user's text must not start a line of its own, or drive the terminal. */
    for (char *at = message; *at != '\0'; at++) {
        if ((unsigned char)*at < ' ')
            *at = ' ';
    }
    buffer_printf(line, "%.8s %s: ", time + strlen("2026-01-02T"), logger.component);
    if (level >= LOG_LEVEL_WARNING)
        buffer_printf(line, "%s: ", LEVEL_NAMES[level]);
    buffer_append_text(line, message);
    const char *key;
    json_t *value;
    json_object_foreach(fields, key, value)
    {
        buffer_printf(line, " %s=", key);
        json_append(line, value);
    }
}

void log_write(enum log_level level, json_t *fields, const char *format, ...)
{
    if (level >= logger.level) {
        char message[2048], time[CLOCK_ISO_SIZE];
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(message, sizeof message, format, arguments);
        va_end(arguments);
        clock_format_iso(clock_unix_ms(), time);

        struct buffer line = {0};
        if (logger.as_json)
            render_json(&line, time, level, message, fields);
        else
            render_text(&line, time, level, message, fields);
        buffer_append_text(&line, "\n");
        /* One write, so that the lines of processes that share the descriptor do not mix. */
        fwrite(line.data, 1, line.size, stderr);
        buffer_free(&line);
    }
    json_decref(fields);
}
