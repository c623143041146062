#include "cli/archive/layout.h"

#include <fnmatch.h>

#include "cli/host/last_settings.h"
#include "cli/host/notice.h"
#include "cli/host/state.h"
#include "kernelgate/memory.h"

enum layout_kind layout_kind_of(const char *entry)
{
    static const struct {
        const char *pattern;
        enum layout_kind kind;
    } rows[] = {
        {"@(python|environments|trial|.cache|lost+found)", LAYOUT_PASSING},
        {"@(up|clients|start|redis|worker|python|trial).lock", LAYOUT_PASSING},
        {"@(up.log|" UP_NOTICE "|" STATE_RESTORING ")", LAYOUT_PASSING},
        {"@(redis|worker|store|workspaces)", LAYOUT_SERVICES},
        {LAST_SETTINGS, LAYOUT_SETTINGS},
        {"folder-+([0-9a-f])", LAYOUT_NESTED},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (fnmatch(rows[i].pattern, entry, FNM_EXTMATCH) == 0)
            return rows[i].kind;
    return LAYOUT_OTHER;
}
