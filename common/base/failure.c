#include "kernelgate/failure.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "kernelgate/text.h"

static const struct {
    const char *name;
    int http_status;
    bool retryable;
    const char *hint;
} CODES[FAILURE_CODE_COUNT] = {
    [FAILURE_NONE] = {"ok", 200, false, ""},
    [FAILURE_BAD_REQUEST] = {"bad_request", 400, false, "Correct the request and send it again."},
    [FAILURE_UNAUTHORIZED] = {"unauthorized", 401, false,
                              "Send a valid token as Authorization: Bearer TOKEN."},
    [FAILURE_FORBIDDEN] = {"forbidden", 403, false, "Use a token that allows this, or ask the operator."},
    [FAILURE_NOT_FOUND] = {"not_found", 404, false, "Check the name, or create it first."},
    [FAILURE_CONFLICT] = {"conflict", 409, false, "Look at the current state before trying again."},
    [FAILURE_TOO_LARGE] = {"too_large", 413, false, "Send less at a time; upload large data as a file."},
    [FAILURE_POLICY] = {"policy", 422, false, "Do without what the operator's policy forbids."},
    [FAILURE_RATE_LIMITED] = {"rate_limited", 429, true, "Wait a moment and try again."},
    [FAILURE_NO_CAPACITY] = {"no_capacity", 503, true, "Close a session or add a worker, then try again."},
    [FAILURE_UNAVAILABLE] = {"unavailable", 503, true, "Try again shortly, with the same id."},
};

static void format_whole_characters(char *out, size_t size, const char *format, va_list arguments)
{
    /* Format into a copy, since an argument may be the message or hint that is being replaced. */
    char text[sizeof((struct failure *)0)->message];
    vsnprintf(text, size, format, arguments);
    size_t length = utf8_whole_length(text, strlen(text));
    memcpy(out, text, length);
    out[length] = '\0';
}

int failure_set(struct failure *failure, enum failure_code code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    format_whole_characters(failure->message, sizeof failure->message, format, arguments);
    va_end(arguments);
    failure->code = code;
    failure->hint[0] = failure->reason[0] = '\0';
    return code;
}

int failure_hint(struct failure *failure, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    format_whole_characters(failure->hint, sizeof failure->hint, format, arguments);
    va_end(arguments);
    return failure->code;
}

int failure_reason(struct failure *failure, const char *reason)
{
    size_t length = utf8_ascii_length(reason, strnlen(reason, sizeof failure->reason - 1));
    memcpy(failure->reason, reason, length);
    failure->reason[length] = '\0';
    return failure->code;
}

const char *failure_code_name(enum failure_code code)
{
    return CODES[code].name;
}

int failure_http_status(enum failure_code code)
{
    return CODES[code].http_status;
}

bool failure_retryable(enum failure_code code)
{
    return CODES[code].retryable;
}

/* A message may quote bytes that are not UTF-8. */
static json_t *repaired(const char *text)
{
    struct buffer valid = {0};
    utf8_append_repaired(&valid, text, strlen(text));
    json_t *string = json_stringn_nocheck(valid.size > 0 ? valid.data : "", valid.size);
    buffer_free(&valid);
    return string;
}

json_t *failure_to_json(const struct failure *failure)
{
    const char *hint = failure->hint[0] != '\0' ? failure->hint : CODES[failure->code].hint;
    return json_pack("{ss so sb so ss*}", "code", CODES[failure->code].name, "message",
                     repaired(failure->message), "retryable", CODES[failure->code].retryable, "hint",
                     repaired(hint), "reason", failure->reason[0] != '\0' ? failure->reason : NULL);
}

int failure_from_json(struct failure *failure, const json_t *error)
{
    const char *name = json_string_value(json_object_get(error, "code"));
    const char *message = json_string_value(json_object_get(error, "message"));
    const char *hint = json_string_value(json_object_get(error, "hint"));
    const char *reason = json_string_value(json_object_get(error, "reason"));
    enum failure_code code = FAILURE_BAD_REQUEST;
    while (code < FAILURE_UNAVAILABLE && !text_equal(CODES[code].name, name))
        code++;
    failure_set(failure, code, "%s", message ? message : "The request failed.");
    failure_reason(failure, reason ? reason : "");
    return failure_hint(failure, "%s", hint ? hint : "");
}
