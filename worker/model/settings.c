#include <string.h>

#include "kernelgate/text.h"
#include "worker/model/model.h"

int model_check_settings(const struct settings *settings, struct failure *failure)
{
    const char *url = settings_text(settings, "model.url");
    bool has_model =
        settings_text(settings, "model.chat")[0] || settings_text(settings, "model.embeddings")[0];
    if (!url[0] && !has_model)
        return 0;
    if (!text_starts_with(url, "http://") && !text_starts_with(url, "https://"))
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "model.url must be the endpoint's base URL, such as http://localhost:11434/v1.");
    const char *host = strchr(url, '/') + 2;
    if (memchr(host, '@', strcspn(host, "/?#")))
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "model.url cannot hold a user or password: give the key as model.api_key.");
    if (!has_model)
        return failure_set(failure, FAILURE_BAD_REQUEST,
                           "model.url is set, so name a model in model.chat, model.embeddings or both.");
    return 0;
}
