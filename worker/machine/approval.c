/* What an approver is shown, and who may approve. */
#include <stdlib.h>

#include "kernelgate/json.h"
#include "kernelgate/memory.h"
#include "kernelgate/text.h"
#include "worker/machine/internal.h"

bool machine_needs_approval(const struct machine *machine, const json_t *request)
{
    return machine->config.approval || json_get_flag(json_object_get(request, "caller"), "approval", false);
}

void machine_withhold_setup(struct machine *machine, json_t *setup)
{
    json_decref(machine->setup);
    machine->setup = json_incref(setup);
}

json_t *machine_withheld_setup(const struct machine *machine)
{
    return machine->setup;
}

static void add_detail(json_t *details, const char *title, json_t *value)
{
    if (json_array_size(value) + json_object_size(value) + json_string_length(value) == 0)
        return;
    struct buffer text = {0};
    if (json_is_string(value))
        buffer_append(&text, json_string_value(value), json_string_length(value));
    else
        json_append(&text, value);
    json_array_append_new(
        details, json_pack("{ss so}", "title", title, "text", json_from_bytes(text.data, text.size)));
    buffer_free(&text);
}

static void add_setup(json_t *details, const json_t *setup)
{
    const json_t *by = json_object_get(setup, "by");
    const char *label = json_get_text(by, "label"), *id = json_get_text(by, "token_id");
    char *title = id ? text_format("It also approves the session's options, which %s%stoken %.8s%s chose",
                                   label ? label : "", label ? " (" : "", id, label ? ")" : "")
                     : text_copy("It also approves the session's options");
    add_detail(details, title, json_object_get(setup, "options"));
    free(title);
}

/* `question` has everything, for clients that show nothing else. Takes `details`. */
static json_t *make_question(const char *headline, json_t *code, json_t *details, const json_t *request)
{
    struct buffer text = {0};
    buffer_append_text(&text, headline);
    size_t headline_size = text.size;
    if (code) {
        buffer_append_text(&text, "\n\n");
        buffer_append(&text, json_string_value(code), json_string_length(code));
    }
    for (size_t i = 0; i < json_array_size(details); i++) {
        const json_t *detail = json_array_get(details, i), *body = json_object_get(detail, "text");
        buffer_printf(&text, "\n\n%s: ", json_get_text(detail, "title"));
        buffer_append(&text, json_string_value(body), json_string_length(body));
    }
    json_t *question = json_pack("{so ss so sO* so sO*}", "question", json_from_bytes(text.data, text.size),
                                 "kind", "approval", "headline", json_from_bytes(headline, headline_size),
                                 "code", code, "details", details, "by", json_object_get(request, "by"));
    buffer_free(&text);
    return question;
}

json_t *approval_question_for_execution(const struct execution *execution, const json_t *setup)
{
    json_t *request = execution->request, *details = json_array();
    add_detail(details, "It first installs", execution->dependencies);
    add_detail(details, "Its environment", json_object_get(request, "env"));
    add_detail(details, "Its standard input", json_object_get(request, "stdin"));
    add_setup(details, setup);
    json_t *question = make_question("Run this code?", json_object_get(request, "code"), details, request);
    json_object_set(question, "dependencies", execution->dependencies);
    return question;
}

json_t *approval_question_for_call(const struct approval *approval, const json_t *setup)
{
    json_t *details = approval->details ? json_copy(approval->details) : json_array();
    add_setup(details, setup);
    return make_question(approval->headline, NULL, details, approval->request);
}

/* Whether two tokens descend from the same one, or one from the other. Each line ends in the operator's. */
static bool are_kin(const json_t *caller, const json_t *other)
{
    const json_t *lineage = json_object_get(caller, "lineage");
    for (size_t i = 0; i + 1 < json_array_size(lineage); i++)
        if (json_array_has_text(json_object_get(other, "lineage"),
                                json_string_value(json_array_get(lineage, i))))
            return true;
    return false;
}

/* `work` has the `by` and `caller` of whoever submitted it, or is NULL. */
static int check_independent(const json_t *work, const json_t *answer, struct failure *failure)
{
    const json_t *caller = json_object_get(answer, "caller");
    const char *submitter = json_get_text(json_object_get(work, "by"), "token_id");
    if (!submitter)
        return 0;
    if (text_equal(json_get_text(json_object_get(answer, "by"), "token_id"), submitter) ||
        json_array_has_text(json_object_get(caller, "lineage"), submitter))
        failure_set(failure, FAILURE_FORBIDDEN,
                    "A token cannot approve what it submitted itself, and nor can a token that it made.");
    else if (json_get_flag(caller, "approval", false) && are_kin(caller, json_object_get(work, "caller")))
        failure_set(failure, FAILURE_FORBIDDEN,
                    "A token that needs approval itself cannot approve for a token of its own family.");
    else
        return 0;
    return failure_hint(failure, "Approve with another token of the same user that has the scope 'approve'.");
}

int approval_check_approver(const struct machine *machine, const struct prompt *prompt, const json_t *answer,
                            struct failure *failure)
{
    if (check_independent(prompt->setup, answer, failure) != 0)
        return failure->code;
    /* A person's own work may wait for nothing but the options that another token chose. */
    if (prompt->setup && !machine_needs_approval(machine, prompt->submission))
        return 0;
    return check_independent(prompt->submission, answer, failure);
}
