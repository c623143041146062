/* The protocol's error codes, and a failure: a code with words that name the cause and the way out. */
#ifndef KERNELGATE_FAILURE_H
#define KERNELGATE_FAILURE_H

#include <jansson.h>
#include <stdbool.h>

enum failure_code {
    FAILURE_NONE,
    FAILURE_BAD_REQUEST,
    FAILURE_UNAUTHORIZED,
    FAILURE_FORBIDDEN,
    FAILURE_NOT_FOUND,
    FAILURE_CONFLICT,
    FAILURE_TOO_LARGE,
    FAILURE_POLICY,
    FAILURE_RATE_LIMITED,
    FAILURE_NO_CAPACITY,
    FAILURE_UNAVAILABLE,
    FAILURE_CODE_COUNT,
};

struct failure {
    enum failure_code code;
    char message[1024];
    char hint[256];  /* What to do next; when empty, the code's usual advice is given. */
    char reason[16]; /* A word for programs, where the code alone says too little; usually empty. */
};

/* Fills in `failure`, clears its hint and reason, and returns `code`, which is never 0. Long text is cut. */
int failure_set(struct failure *failure, enum failure_code code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Adds the hint, and returns the failure's code. */
int failure_hint(struct failure *failure, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* The same for the reason. */
int failure_reason(struct failure *failure, const char *reason);

const char *failure_code_name(enum failure_code code);
int failure_http_status(enum failure_code code);
bool failure_retryable(enum failure_code code);

/* {code, message, retryable, hint, reason?}, owned by the caller. */
json_t *failure_to_json(const struct failure *failure);
/* The reverse; an unknown code reads as `unavailable`. Returns the code. */
int failure_from_json(struct failure *failure, const json_t *error);

#endif
