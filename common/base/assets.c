#include "kernelgate/assets.h"

#include "kernelgate/text.h"

const struct asset *asset_find(const char *name)
{
    for (const struct asset *asset = assets; asset->name; asset++) {
        if (text_equal(asset->name, name))
            return asset;
    }
    return NULL;
}
