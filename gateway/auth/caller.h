/* Who is asking, and what they may do. A caller holds no pointer and no secret: copy it by value. */
#ifndef GATEWAY_AUTH_CALLER_H
#define GATEWAY_AUTH_CALLER_H

#include <stdint.h>

#include "kernelgate/requests.h"

enum {
    TOKEN_ID_SIZE = 17,
    SIGN_IN_ID_SIZE = 41,
    LABEL_SIZE = 257,
    INCARNATION_SIZE = 33,
    LINEAGE_MAX = 8
};

#define OPERATOR_USER "operator"
#define OPERATOR_TOKEN_ID "operator"
/* Every signed-on person has this id, so it tells tokens apart only within one user. */
#define SIGN_ON_TOKEN_ID "sign-on"

struct caller {
    char user[ID_SIZE]; /* A stored name: see user_name.h. */
    char token_id[TOKEN_ID_SIZE];
    char label[LABEL_SIZE];             /* What its maker called the token, or "". */
    char sign_in[SIGN_IN_ID_SIZE];      /* The sign-in that stands for the token, or "" if it came itself. */
    unsigned scopes;                    /* Of enum scope. `admin` does not imply the others. */
    char session[ID_SIZE];              /* The one session that it may use, or "" for all of the user's. */
    char incarnation[INCARNATION_SIZE]; /* Which session of that name, or "" for any. */
    bool workspace_access;              /* Though tied to a session, it may use that session's workspace. */
    bool approval;                      /* All that it runs, installs or writes waits for approval. */
    bool delegated;                     /* A sub-agent: it can neither ask a person nor make tokens. */
    bool cannot_resume;    /* Its door has no `resume`, so what wakes a paused session wakes a lost one. */
    int64_t expires_at_ms; /* Unix time, or 0 for never. */
    int port;              /* If set, all that it may do is to reach this port of its session. */
    bool has_untied_maker; /* Then: whoever made the port's URL was not tied to that session. */
    int lineage_count;
    char lineage[LINEAGE_MAX][TOKEN_ID_SIZE]; /* This token's id, then its maker's, and so on upwards. */
};

/* A caller that no stored token stands behind, such as the operator. */
struct caller caller_make(const char *user, const char *token_id, unsigned scopes);

/* A person whom a sign-on proxy has named. They act as if the operator had made them an ordinary token. */
struct caller caller_signed_on(const char *user);
bool caller_is_signed_on(const struct caller *caller);

/* What a visitor to a port acts as. `maker` must have access to the session. */
struct caller caller_for_port(const struct caller *maker, const char *session, const char *incarnation,
                              int port);

/* {user, token_id, label?}, owned by the caller. */
json_t *caller_by_json(const struct caller *caller);
/* The same with {scopes, lineage, approval, delegated?, session?, incarnation?, workspace_access?,
 * expires_at?, port?, untied_maker?}, owned by the caller. */
json_t *caller_to_json(const struct caller *caller);
/* The reverse. False if `object` is not one. */
bool caller_from_json(struct caller *caller, const json_t *object);

/* NULL changes nothing. */
void caller_set_label(struct caller *caller, const char *label);

/* The only incarnation of its session that the caller may use, or "" for any. */
const char *caller_incarnation(const struct caller *caller);

/* Whether listings should show `session`, one of the user's, to this caller. */
bool caller_sees_session(const struct caller *caller, const char *session);

/*
 * Checks that the caller has not expired, holds one of `scopes` (0 asks for none) and may use `session`. NULL
 * stands for something that is the user's but no one session's, such as a notebook, which a token tied to a
 * session is refused.
 */
int access_require(const struct caller *caller, unsigned scopes, const char *session,
                   struct failure *failure);

/* The same for a request that has passed request_check. The worker checks what depends on a prompt's kind. */
int access_check(const struct caller *caller, const struct request_type *type, const json_t *request,
                 struct failure *failure);

#endif
