#include <string.h>

#include "gateway/doors/sandbox_fusion/sandbox_fusion.h"
#include "kernelgate/json.h"

enum {
    MAX_SECONDS = 31536000,
    MAX_FILES = 1000,
    MAX_CELLS = 1000
};

/* verl tries again after a 504, and scores any other refusal as a failed test. */
static void refuse(struct http_request *request, const struct failure *failure)
{
    int status = failure_http_status(failure->code);
    if (failure_retryable(failure->code))
        status = 504;
    else if (failure->code == FAILURE_BAD_REQUEST)
        status = 422;
    json_t *error = failure_to_json(failure);
    http_reply_json(request, status,
                    json_pack("{sO sO}", "detail", json_object_get(error, "message"), "hint",
                              json_object_get(error, "hint")));
    json_decref(error);
}

json_t *fusion_files(const struct http_request *request)
{
    json_t *files = json_object(), *content;
    const char *path;
    json_object_foreach(json_object_get(request->json, "files"), path, content)
    {
        if (!json_is_null(content))
            json_object_set(files, path, content);
    }
    return files;
}

json_t *fusion_reply_new(const char *status, const char *message)
{
    return json_pack("{ss so sn s{}}", "status", status, "message", json_from_bytes(message, strlen(message)),
                     "executor_pod_name", "files");
}

#define FILE_FIELDS                                                                                          \
    {"files", FIELD_MAP, .max = MAX_FILES, .item = ITEM(.type = FIELD_CONTENT, .nullable = true)},           \
    {                                                                                                        \
        "fetch_files", FIELD_LIST, .max = MAX_FILES, .item = ITEM(.type = FIELD_TEXT, .min = 1, .max = 4000) \
    }

static const struct field *const CODE_FIELDS = FIELDS(
    {"code", FIELD_CONTENT, .required = true, .max = CODE_MAX_BYTES},
    {"language", FIELD_TEXT, .required = true, .choices = CHOICES("python", "pytest", "bash")},
    {"stdin", FIELD_CONTENT}, {"run_timeout", FIELD_NUMBER, .min = 0.001, .max = MAX_SECONDS},
    {"compile_timeout", FIELD_NUMBER, .max = MAX_SECONDS}, {"memory_limit_MB", FIELD_NUMBER}, FILE_FIELDS);

static const struct field *const CELLS_FIELDS =
    FIELDS({"cells", FIELD_LIST, .required = true, .max = MAX_CELLS,
            .item = ITEM(.type = FIELD_CONTENT, .max = CODE_MAX_BYTES)},
           {"cell_timeout", FIELD_NUMBER, .max = MAX_SECONDS},
           {"total_timeout", FIELD_NUMBER, .min = 0.001, .max = MAX_SECONDS},
           {"kernel", FIELD_TEXT, .choices = CHOICES("python3")}, FILE_FIELDS);

static const struct route routes[] = {
    {"POST", "/run_code", fusion_run_code, BODY_JSON, .fields = CODE_FIELDS, .scopes = SCOPE_EXECUTE},
    {"POST", "/run_jupyter", fusion_run_cells, BODY_JSON, .fields = CELLS_FIELDS, .scopes = SCOPE_EXECUTE},
    {0},
};

const struct door sandbox_fusion_door = {.name = "sandbox_fusion", .routes = routes, .refuse = refuse};
