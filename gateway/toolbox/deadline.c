#include "gateway/toolbox/deadline.h"

#include <string.h>
#include <time.h>

static const char *parse_time(const char *text, struct tm *when)
{
    const char *rest = strptime(text, "%H:%M", when);
    when->tm_sec = 0;
    if (rest && *rest == ':')
        rest = strptime(rest, ":%S", when);
    if (rest && *rest == '.')
        rest += 1 + strspn(rest + 1, "0123456789");
    return rest && *rest ? strptime(rest, "%z", when) : rest;
}

bool deadline_parse(const char *text, int64_t *unix_ms)
{
    struct tm when = {.tm_hour = 23, .tm_min = 59, .tm_sec = 59};
    const char *rest = strspn(text, "0123456789") == 4 ? strptime(text, "%Y-%m-%d", &when) : NULL;
    if (rest && (*rest == 'T' || *rest == ' '))
        rest = parse_time(rest + 1, &when);
    if (!rest || *rest)
        return false;
    long offset_s = when.tm_gmtoff;
    int day = when.tm_mday;
    *unix_ms = ((int64_t)timegm(&when) - offset_s) * 1000;
    return when.tm_mday == day; /* timegm turns 30 February into a day in March. */
}
