#include "worker/store/s3_http.h"

#include <stdlib.h>
#include <string.h>

#include "kernelgate/memory.h"
#include "kernelgate/text.h"

char *s3_next_element(const char **cursor, const char *tag)
{
    char *opening = text_format("<%s>", tag);
    const char *start = *cursor ? strstr(*cursor, opening) : NULL;
    if (start)
        start += strlen(opening);
    free(opening);
    const char *end = start ? strchr(start, '<') : NULL;
    if (!end)
        return NULL;
    *cursor = end;
    return memory_copy(start, end - start);
}

char *s3_first_element(const char *xml, const char *tag)
{
    return s3_next_element(&xml, tag);
}

static size_t on_reply_bytes(char *data, size_t size, size_t count, void *context)
{
    return buffer_append(context, data, size * count) ? size * count : 0;
}

static int on_progress(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send, curl_off_t sent)
{
    const atomic_bool *stop = context;
    return stop && *stop;
}

struct curl_slist *s3_add_header(struct curl_slist *headers, const char *name, const char *value)
{
    char *line = text_format("%s: %s", name, value);
    headers = curl_slist_append(headers, line);
    free(line);
    return headers;
}

CURLcode s3_perform(CURL *curl, const char *url, struct curl_slist *headers, const atomic_bool *stop,
                    struct buffer *reply)
{
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_reply_bytes);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, reply);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, stop);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    buffer_truncate(reply, 0);
    CURLcode result = curl_easy_perform(curl);
    curl_slist_free_all(headers);
    return result;
}
