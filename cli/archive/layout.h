/* What each entry of a state folder is to `backup` and `restore`. */
#ifndef CLI_ARCHIVE_LAYOUT_H
#define CLI_ARCHIVE_LAYOUT_H

enum layout_kind {
    LAYOUT_PASSING,  /* It is built again, or means something only while `up` runs. */
    LAYOUT_SERVICES, /* The folder of Redis, the worker, the store or the workspaces. */
    LAYOUT_SETTINGS,
    LAYOUT_NESTED, /* A state folder that `notebook` made. */
    LAYOUT_OTHER,  /* The token, and whatever the operator keeps there. */
};

enum layout_kind layout_kind_of(const char *entry);

#endif
