/*
 * The signals (records.h) by which a sub-agent, on a worker, has a gateway run its tools. Each names the
 * sub-agent by `token_id`, the id of its delegated token.
 *
 * To every gateway, on SUBAGENT_TOPIC:
 *   {call, reply_to, request}   `request` is the JSON text of {name, arguments}, or of {} to list the tools.
 *                               It is repeated until a gateway replies, and only one gateway ever takes it.
 *   {call, reply_to}            Asks whether that gateway is still there.
 *   {ended: true}               Cancels its calls.
 * To the worker, on the topic `reply_to`:
 *   {call}                      It is under way.
 *   {call, outcome}             JSON text, which is `null` if the gateway stopped before the call ended.
 *   {call, refusal, code}       The sub-agent cannot go on.
 */
#ifndef KERNELGATE_SUBAGENT_H
#define KERNELGATE_SUBAGENT_H

#define SUBAGENT_TOPIC "subagent"

#endif
