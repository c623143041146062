/* /openapi.json, made from the same route and field tables that serve and check the requests. */
#include "gateway/doors/door.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gateway/doors/router.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

static const struct field *const ERROR_FIELDS =
    FIELDS({"error", FIELD_OBJECT, .required = true,
            .fields = FIELDS(
                {"code", FIELD_TEXT, "What kind of error it is.", .required = true},
                {"message", FIELD_TEXT, "The cause, in words.", .required = true},
                {"retryable", FIELD_FLAG, "Whether the same request may succeed later.", .required = true},
                {"hint", FIELD_TEXT, "What to do next.", .required = true},
                {"reason", FIELD_TEXT,
                 "A word that narrows the code, such as `expired` for a session that is not found."})});

static json_t *json_content(json_t *schema)
{
    return json_pack("{s{so}}", "application/json", "schema", schema);
}

/* Adds the pattern's parameters, and returns it as an OpenAPI path, to free(). */
static char *describe_path(const char *pattern, json_t *parameters)
{
    for (const char *at = strchr(pattern, '{'); at; at = strchr(at + 1, '{')) {
        char *name = memory_copy(at + 1, strcspn(at + 1, ".}"));
        bool is_id =
            strcmp(name, "session") == 0 || strcmp(name, "execution") == 0 || strcmp(name, "workspace") == 0;
        struct field field = {.type = is_id ? FIELD_ID : FIELD_TEXT};
        json_array_append_new(parameters, json_pack("{ss ss sb so}", "name", name, "in", "path", "required",
                                                    true, "schema", schema_field_to_json(&field)));
        free(name);
    }
    const char *rest = strstr(pattern, "...}");
    return rest ? text_format("%.*s}", (int)(rest - pattern), pattern) : text_copy(pattern);
}

static void describe_query(const struct field *fields, json_t *parameters)
{
    for (const struct field *field = fields; field && field->name; field++)
        json_array_append_new(parameters,
                              json_pack("{ss ss sb ss* so}", "name", field->name, "in", "query", "required",
                                        field->required, "description", field->description, "schema",
                                        schema_field_to_json(field)));
}

static json_t *describe_body(const struct route *route)
{
    if (route->body == BODY_STREAM)
        return json_pack("{s{s{s{ss ss}}}}", "content", "application/octet-stream", "schema", "type",
                         "string", "format", "binary");
    if (route->body != BODY_JSON)
        return NULL;
    json_t *schema = schema_to_json(route->fields);
    return json_pack("{sb so}", "required", json_object_get(schema, "required") != NULL, "content",
                     json_content(schema));
}

static json_t *describe_replies(const struct route_doc *doc)
{
    json_t *content = doc->reply ? json_content(schema_to_json(doc->reply)) : json_object();
    for (const char *const *media = doc->media; media && *media; media++)
        json_object_set_new(content, *media, json_object());

    json_t *replies = json_object();
    char status[16];
    const int successes[] = {doc->status != 0 ? doc->status : 200, doc->other_status};
    for (size_t i = 0; i < COUNT_OF(successes) && successes[i] != 0; i++) {
        snprintf(status, sizeof status, "%d", successes[i]);
        json_object_set_new(replies, status,
                            json_pack("{ss sO*}", "description", "Success.", "content",
                                      json_object_size(content) > 0 ? content : NULL));
    }
    json_decref(content);
    for (int code = FAILURE_NONE + 1; code < FAILURE_CODE_COUNT; code++) {
        snprintf(status, sizeof status, "%d", failure_http_status(code));
        json_object_set_new(replies, status, json_pack("{ss}", "$ref", "#/components/responses/Error"));
    }
    return replies;
}

static void describe_route(const struct mounted_route *mounted, json_t *paths)
{
    const struct route *route = mounted->route;
    json_t *parameters = json_array();
    char *path = describe_path(route->pattern, parameters);
    describe_query(route->doc.query, parameters);

    json_t *operation =
        json_pack("{ss ss* s[s] so so* so}", "operationId", route->doc.name, "summary", route->doc.summary,
                  "tags", mounted->door->name, "parameters", parameters, "requestBody", describe_body(route),
                  "responses", describe_replies(&route->doc));
    if ((route->authenticate ? route->authenticate : mounted->door->authenticate) == guard_public)
        json_object_set_new(operation, "security", json_array());
    if (route->scopes != 0)
        json_object_set_new(operation, "x-scopes", scopes_to_json(route->scopes));

    char *method = text_copy(route->method);
    for (char *letter = method; *letter != '\0'; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    json_object_update_missing_new(paths, json_pack("{s{}}", path));
    json_object_set_new(json_object_get(paths, path), method, operation);
    free(method);
    free(path);
}

static void handle_document(struct http_request *request)
{
    json_t *paths = json_object();
    const struct mounted_route *mounted;
    for (size_t i = 0; (mounted = router_route(request->gateway->router, i)); i++) {
        if (mounted->route->doc.name)
            describe_route(mounted, paths);
    }
    json_t *info = json_pack("{ss ss ss}", "title", "kernelgate", "version", KERNELGATE_VERSION,
                             "description", "Live Python sessions. An operation needs one of its x-scopes.");
    json_t *components = json_pack("{s{s{ss ss}} s{s{ss so}}}", "securitySchemes", "token", "type", "http",
                                   "scheme", "bearer", "responses", "Error", "description",
                                   "Refused. Only with the code `unavailable` may anything have happened.",
                                   "content", json_content(schema_to_json(ERROR_FIELDS)));
    http_reply_json(request, 200,
                    json_pack("{ss so s[{ss}] s[{s[]}] so so}", "openapi", "3.1.0", "info", info, "servers",
                              "url", http_base_url(request), "security", "token", "paths", paths,
                              "components", components));
}

const struct door openapi_door = {
    .name = "openapi",
    .routes = (const struct route[]){{"GET", "/openapi.json", handle_document}, {0}},
};
