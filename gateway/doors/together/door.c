#include "gateway/doors/together/together.h"

/* One body that all of the SDKs can read. */
static void refuse(struct http_request *request, const struct failure *failure)
{
    int status = failure_http_status(failure->code);
    /* The SDKs would repeat a 409 in vain, and know a full service as 429. */
    if (failure->code == FAILURE_CONFLICT)
        status = 400;
    else if (failure->code == FAILURE_NO_CAPACITY)
        status = 429;
    if (failure_retryable(failure->code))
        http_set_header(request, "Retry-After", "1");

    json_t *error = failure_to_json(failure);
    json_t *message = json_object_get(error, "message");
    http_reply_json(request, status,
                    json_pack("{s{sO ss} sn s[O]}", "error", "message", message, "type",
                              failure_code_name(failure->code), "data", "errors", message));
    json_decref(error);
}

static const struct field *const EXECUTE_FIELDS =
    FIELDS({"code", FIELD_CONTENT, .required = true, .max = CODE_MAX_BYTES},
           {"language", FIELD_TEXT, .choices = CHOICES("python")}, {"session_id", FIELD_TEXT, .max = 256},
           {"files", FIELD_LIST, .max = 1000,
            .item = ITEM(.type = FIELD_OBJECT,
                         .fields = FIELDS({"name", FIELD_TEXT, .required = true, .min = 1, .max = 4000},
                                          {"encoding", FIELD_TEXT, .required = true,
                                           .choices = CHOICES("string", "base64")},
                                          {"content", FIELD_CONTENT, .required = true}))});

static const struct route routes[] = {
    {"POST", "/v1/tci/execute", together_execute, BODY_JSON, .fields = EXECUTE_FIELDS,
     .scopes = SCOPE_EXECUTE},
    {"POST", "/tci/execute", together_execute, BODY_JSON, .fields = EXECUTE_FIELDS, .scopes = SCOPE_EXECUTE},
    {"GET", "/v1/tci/sessions", together_list_sessions, .scopes = SCOPE_EXECUTE | SCOPE_WATCH},
    {"GET", "/tci/sessions", together_list_sessions, .scopes = SCOPE_EXECUTE | SCOPE_WATCH},
    {0},
};

const struct door together_door = {.name = "together", .routes = routes, .refuse = refuse};
