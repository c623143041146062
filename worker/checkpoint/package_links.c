#include "worker/checkpoint/package_links.h"

#include <errno.h>
#include <string.h>

#include "kernelgate/text.h"

/* No path leads through a device, not even one that goes on with "..". */
static const char NOWHERE[] = "/dev/null/until-upgraded/";

int package_link_disarm(char target[PATH_MAX])
{
    size_t size = strlen(target) + 1, added = sizeof NOWHERE - 1;
    if (target[0] != '/' && !strstr(target, ".."))
        return 0;
    if (size + added > PATH_MAX)
        return -ENAMETOOLONG;
    memmove(target + added, target, size);
    memcpy(target, NOWHERE, added);
    return 0;
}

const char *package_link_target(const char *stored)
{
    return text_starts_with(stored, NOWHERE) ? stored + strlen(NOWHERE) : stored;
}
