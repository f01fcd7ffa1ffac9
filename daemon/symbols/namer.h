/* A session's link to the child that names native frames (symbols_child.h). The child starts when
 * the first file comes. A file may be on a disk that hangs, so only namer_finish ever waits for it.
 *
 * It belongs to the session's ingest thread. */
#pragma once

#include "allowance.h"
#include "frame.h"

struct namer;

typedef void namer_taker(void *context, const Gpud__PlaceAnswer *answer);

/* `allowance` is that of the session's owner, and must outlive it. */
struct namer *namer_new(struct allowance *allowance);
/* On any thread, once the other is done with it. Takes NULL. */
void namer_free(struct namer *namer);

/* For the control loop, before each namer_add_file. Returns false if too many are waiting. */
bool namer_reserve_file(struct namer *namer);
/* Takes the descriptor. A module's file and its questions may come in either order. */
void namer_add_file(struct namer *namer, uint32_t process, uint32_t module, int *fd);
void namer_ask(struct namer *namer, int64_t place, uint32_t process, uint32_t module,
               uint64_t address);

/* Sends what is waiting, and gives `take` the answers that have come. */
void namer_exchange(struct namer *namer, namer_taker *take, void *context);
/* The same until all is answered, or time is up, and ends the child. Returns how many questions had
 * no answer, and if any, why. */
uint64_t namer_finish(struct namer *namer, namer_taker *take, void *context, const char **why);
