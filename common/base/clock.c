#include "kernelgate/clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

int64_t clock_unix_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void clock_format_iso(int64_t unix_ms, char out[CLOCK_ISO_SIZE])
{
    /* A cell through Jupyter's door asks six times, nearly always within one second. */
    static _Thread_local struct {
        time_t seconds;
        size_t size;
        char text[CLOCK_ISO_SIZE];
    } last;
    if (last.size == 0 || last.seconds != unix_ms / 1000) {
        struct tm parts = {0};
        last.seconds = unix_ms / 1000;
        gmtime_r(&last.seconds, &parts);
        last.size = strftime(last.text, sizeof last.text, "%Y-%m-%dT%H:%M:%S", &parts);
    }
    memcpy(out, last.text, last.size);
    snprintf(out + last.size, CLOCK_ISO_SIZE - last.size, ".%03d000Z", (int)(unix_ms % 1000));
}

int64_t clock_parse_iso(const char *text)
{
    struct tm parts = {0}, zone = {0};
    char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    double fraction = rest && *rest == '.' ? strtod(rest, &rest) : 0;
    if (!rest || fraction >= 1 || (*rest && !strptime(rest, "%z", &zone)))
        return -1;
    return ((int64_t)timegm(&parts) - zone.tm_gmtoff) * 1000 + (int64_t)(fraction * 1000);
}
