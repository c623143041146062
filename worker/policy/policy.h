/*
 * Checks code without running it, for the operator's policy and for dry runs. The syntax tree comes from one
 * extra kernel for each environment, which starts on first use and never runs users' code. So a check works
 * while a session is busy or paused, and no session can sway it.
 */
#ifndef KERNELGATE_POLICY_H
#define KERNELGATE_POLICY_H

#include <jansson.h>
#include <stdbool.h>
#include <uv.h>

#include "kernelgate/failure.h"
#include "kernelgate/settings.h"

struct launcher;
struct policy;
struct policy_check;

/*
 * `report` is borrowed: {problems: [{line, message, rule}], installs: [requirement]}, which is what a dry
 * run's `ok` carries. `refusal` is NULL if the code may run, and otherwise a `policy` failure; a syntax error
 * alone is a problem but no refusal. If the check itself failed, `report` is NULL and `refusal` says why.
 */
typedef void policy_callback(void *argument, json_t *report, const struct failure *refusal);

/* Whether the operator has a rule that a shell command can break. */
bool policy_reads_commands(const struct settings *settings);

struct policy *policy_new(uv_loop_t *loop, const struct settings *settings, struct launcher *launcher);
/* Cancels the open checks. */
void policy_free(struct policy *policy);

/* Whether an `execute` needs a check: it is a dry run, names `rules`, or the operator has a policy. */
bool policy_applies(const struct policy *policy, const json_t *request);
/*
 * Reads the request's code, command or argv, modules (Python files: each path, with base64), rules,
 * dependencies and user_expressions. Checks follow the completion rule in deferred.h, and one environment's
 * end in the order in which they were made.
 */
struct policy_check *policy_check(struct policy *policy, const char *environment, const json_t *request,
                                  policy_callback *callback, void *argument);
void policy_cancel(struct policy_check *check);

#endif
