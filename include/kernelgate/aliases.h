/* Other names for a session's working folder, where agents and models expect to find it. */
#ifndef KERNELGATE_ALIASES_H
#define KERNELGATE_ALIASES_H

/* A set of aliases has a bit for each, by its place in `alias_paths`. */
enum {
    ALIAS_COUNT = 2,
    ALIASES_ALL = (1 << ALIAS_COUNT) - 1,
};

extern const char *const alias_paths[ALIAS_COUNT];

/* What follows one of `aliases` at the start of `path`: "" or "/...". NULL if it starts with none. */
const char *alias_strip(unsigned aliases, const char *path);

#endif
