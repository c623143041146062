/* A worker refuses a limit past the operator's ceiling, so a door's own choices must stay within it. */
#ifndef GATEWAY_RUN_CEILING_H
#define GATEWAY_RUN_CEILING_H

#include "gateway/gateway.h"

/* `seconds`, or the setting `ceiling`, such as limits.max_timeout_s, if that is lower. */
static inline double ceiling_apply(const struct gateway *gateway, const char *ceiling, double seconds)
{
    double most = settings_number(gateway->settings, ceiling);
    return most > 0 && most < seconds ? most : seconds;
}

#endif
