/* Puts the stub into the target, and sends a held thread through it.
 *
 * The stub goes into the padding between the end of a module's code and the end of that page, so no
 * instruction of the target changes and no memory is mapped. It stays there, unused, afterwards.
 *
 * Each way in takes effect with one write, after which the target needs nothing from outside. So
 * the helper may die at any point. */
#pragma once

#include "safe_point.h"
#include "tracee.h"

struct planting {
    uint64_t address; /* of the parameters */
    struct stub_parameters parameters;
    /* If a return has been redirected. */
    uint64_t return_slot;
};

/* Finds room and fills in the functions. It writes nothing. */
int planting_prepare(struct planting *planting, const struct target *target,
                     const struct runtime *runtime, struct failure *failure);
/* Both return -EAGAIN if it cannot be done at this point. */
int planting_divert(struct planting *planting, const struct target *target, struct tracee *tracee,
                    struct failure *failure);
int planting_redirect_return(struct planting *planting, const struct target *target,
                             const struct verdict *verdict, struct failure *failure);
/* Undoes that, if the thread has not returned yet. Returns whether it did. */
bool planting_restore_return(const struct planting *planting, const struct target *target,
                             const struct tracee *tracee);
