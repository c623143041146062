#include "gateway/doors/mcp/elicitation.h"

#include <stdlib.h>
#include <string.h>

#include "gateway/hub/hub.h"
#include "gateway/toolbox/urls.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"

static bool is_kind(const json_t *prompt, const char *kind)
{
    return text_equal(json_get_text(prompt, "kind"), kind);
}

static bool has_forms(const json_t *declared)
{
    return json_is_object(declared) &&
           (json_object_get(declared, "form") || !json_object_get(declared, "url"));
}

json_t *elicitation_modes(const json_t *declared)
{
    if (!json_is_object(declared))
        return NULL;
    return json_pack("{so* so*}", "form", has_forms(declared) ? json_object() : NULL, "url",
                     json_object_get(declared, "url") ? json_object() : NULL);
}

bool elicitation_needs_page(const json_t *prompt)
{
    return is_kind(prompt, "secret");
}

bool elicitation_is_possible(const struct mcp_post *post, const json_t *prompt)
{
    /* An approval must not come by way of the program whose code is to be approved. */
    if (is_kind(prompt, "approval") || !(post->user.caller.scopes & SCOPE_ANSWER))
        return false;
    if (elicitation_needs_page(prompt))
        return post->revision >= MCP_2025_11 && json_object_get(post->elicitation, "url");
    return post->revision >= (is_kind(prompt, "multi") ? MCP_2025_11 : MCP_2025_06) &&
           has_forms(post->elicitation);
}

static json_t *value_schema(const json_t *prompt)
{
    json_t *options = json_object_get(prompt, "options");
    if (is_kind(prompt, "confirm"))
        return json_pack("{ss}", "type", "boolean");
    if (is_kind(prompt, "number"))
        return json_pack("{ss}", "type", "number");
    if (is_kind(prompt, "multi"))
        return json_pack("{ss s{ss sO*}}", "type", "array", "items", "type", "string", "enum", options);
    return json_pack("{ss sO*}", "type", "string", "enum", is_kind(prompt, "choice") ? options : NULL);
}

static bool default_suits(const json_t *prompt, const json_t *value)
{
    if (is_kind(prompt, "choice"))
        return json_is_string(value) &&
               json_array_has_text(json_object_get(prompt, "options"), json_string_value(value));
    if (is_kind(prompt, "multi"))
        return json_is_array(value);
    if (is_kind(prompt, "confirm"))
        return json_is_boolean(value);
    return is_kind(prompt, "number") ? json_is_number(value) : json_is_string(value);
}

static json_t *form_schema(const struct mcp_post *post, const json_t *prompt)
{
    json_t *value = value_schema(prompt), *suggested = json_object_get(prompt, "default");
    json_object_set_new(value, "title", json_string("Answer"));
    if (default_suits(prompt, suggested) && (post->revision >= MCP_2025_11 || json_is_boolean(suggested)))
        json_object_set(value, "default", suggested);
    if (is_kind(prompt, "choice") && json_get_flag(prompt, "free_text", false))
        return json_pack("{ss s{so s{ss ss}}}", "type", "object", "properties", "value", value, "other",
                         "type", "string", "title", "Or in your own words");
    return json_pack("{ss s{so} s[s]}", "type", "object", "properties", "value", value, "required", "value");
}

json_t *elicitation_params(const struct mcp_post *post, const json_t *prompt, const char *problem)
{
    const char *question = json_get_text(prompt, "question");
    char *message = text_format("%s%s%s", question && *question ? question : "The code asks for input.",
                                problem ? "\n\nThat answer was not accepted: " : "", problem ? problem : "");
    json_t *params = json_pack("{so}", "message", json_from_bytes(message, strlen(message)));
    free(message);
    if (post->revision >= MCP_2025_11)
        json_object_set_new(params, "mode", json_string(elicitation_needs_page(prompt) ? "url" : "form"));
    if (elicitation_needs_page(prompt))
        json_object_set_new(params, "url", url_of_notebook(&post->user, json_get_text(prompt, "session")));
    else
        json_object_set_new(params, "requestedSchema", form_schema(post, prompt));
    return params;
}

struct delivery {
    struct rpc *rpc;
    elicitation_callback *callback;
};

static void on_answered(void *context, json_t *ok, const struct failure *failure)
{
    struct delivery delivery = *(struct delivery *)context;
    free(context);
    /* A conflict means that the prompt was settled in some other way. */
    if (!failure || failure->code == FAILURE_CONFLICT)
        delivery.callback(delivery.rpc, ASKING_DELIVERED, NULL);
    else
        delivery.callback(delivery.rpc, ASKING_AGAIN, failure->message);
}

void elicitation_deliver(struct rpc *rpc, struct elicited asked, const json_t *answer,
                         elicitation_callback *callback)
{
    const char *action = json_get_text(answer, "action");
    bool accepted = text_equal(action, "accept");
    if (accepted ? asked.by_page : !text_equal(action, "decline")) {
        callback(rpc, accepted ? ASKING_DELIVERED : ASKING_DISMISSED, NULL);
        return;
    }
    const json_t *content = json_object_get(answer, "content");
    json_t *other = json_object_get(content, "other");
    json_t *request =
        json_pack("{ss ss ss}", "type", "answer", "session", asked.session, "prompt", asked.prompt);
    if (accepted && json_object_get(content, "value_json"))
        json_object_set(request, "value_json", json_object_get(content, "value_json"));
    else if (accepted)
        json_object_set(request, "value",
                        json_string_length(other) ? other : json_object_get(content, "value"));
    else
        json_object_set_new(request, "decline", json_true());
    struct delivery *delivery = memory_new(sizeof *delivery);
    *delivery = (struct delivery){rpc, callback};
    hub_request(rpc->post->door->gateway->hub, &rpc->post->user.caller, request, on_answered, delivery);
    json_decref(request);
}
