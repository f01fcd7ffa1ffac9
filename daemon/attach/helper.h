/* gpud-attach, the helper that attaches to one process. It reads an AttachJob from the socket that
 * is its standard input, answers with an AttachResult, and ends.
 *
 * It is a process of its own because a tracer's exit is what lets threads go whatever has happened,
 * and because it needs privileges that the daemon is better without. */
#pragma once

/* It ends itself after this long. */
#define ATTACH_HELPER_LIMIT_S 30
