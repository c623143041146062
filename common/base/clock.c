#include "kernelgate/clock.h"

#include <stdio.h>
#include <time.h>

int64_t clock_unix_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void clock_format_iso(int64_t unix_ms, char out[CLOCK_ISO_SIZE])
{
    time_t seconds = unix_ms / 1000;
    struct tm parts = {0};
    gmtime_r(&seconds, &parts);
    size_t used = strftime(out, CLOCK_ISO_SIZE, "%Y-%m-%dT%H:%M:%S", &parts);
    snprintf(out + used, CLOCK_ISO_SIZE - used, ".%03d000Z", (int)(unix_ms % 1000));
}
