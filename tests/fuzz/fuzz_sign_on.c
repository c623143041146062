/* A user's stored name is safe in a key, a path and JSON, and a range holds its own first address. */
#include <stdlib.h>
#include <string.h>

#include "gateway/http/address.h"
#include "kernelgate/memory.h"
#include "kernelgate/user_name.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = memory_copy((const char *)data, size), name[ID_SIZE];
    if (user_name_parse(text, name) &&
        (!user_name_is_stored(name) || name[0] == '.' || strpbrk(name, "/:\"\\ \n%*,")))
        abort();
    struct address_range range;
    if (address_range_parse(text, &range) && !address_range_holds(&range, range.first))
        abort();
    free(text);
    return 0;
}
