/* Several small parsers share one target. The input's first byte chooses: `a` the first, `b` the next. */
#ifndef TESTS_FUZZ_CHOICE_H
#define TESTS_FUZZ_CHOICE_H

#include <stdlib.h>

#include "kernelgate/memory.h"

/* A NUL follows `text`, which may hold others. */
typedef void fuzz_check(const char *text, size_t size);

static inline int check_chosen(fuzz_check *const *checks, size_t count, const char *data, size_t size)
{
    if (size == 0)
        return 0;
    char *text = memory_copy(data + 1, size - 1);
    checks[(unsigned char)(data[0] - 'a') % count](text, size - 1);
    free(text);
    return 0;
}

#endif
