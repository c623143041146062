#ifndef KERNELGATE_CLOCK_H
#define KERNELGATE_CLOCK_H

#include <stdint.h>

enum {
    CLOCK_ISO_SIZE = 40
};

/* The wall clock, for timestamps. It can jump, so for durations use the loop's monotonic uv_now. */
int64_t clock_unix_ms(void);
/* As in 2026-01-02T03:04:05.678000Z. */
void clock_format_iso(int64_t unix_ms, char out[CLOCK_ISO_SIZE]);
/* An RFC 3339 time in Unix milliseconds, or -1. */
int64_t clock_parse_iso(const char *text);

#endif
