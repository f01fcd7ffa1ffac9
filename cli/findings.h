/* What `gpuctl doctor` makes of the daemon's facts: a finding for each check, with its remedy. */
#pragma once

#include "gpud.pb-c.h"
#include "listing.h"

enum finding_status {
    STATUS_OK,
    STATUS_NOTE,   /* a trace can start, but may lack something */
    STATUS_PROBLEM /* no GPU work would be traced */
};

#define MAX_FINDINGS 16

struct findings {
    size_t count;
    struct finding {
        const char *check;
        enum finding_status status;
        char text[768];
        char remedy[256];
    } list[MAX_FINDINGS];
};

/* Without a remedy, what follows the text's last "; " is taken for one, unless all is well. */
void findings_add(struct findings *findings, const char *check, enum finding_status status,
                  const char *remedy, const char *format, ...) PRINTF_LIKE(5, 6);
/* `gpu_children` names the GPU processes below the one that was examined, or is empty. */
void findings_of_checkup(struct findings *findings, const Gpud__Checkup *checkup,
                         const char *gpu_children);
bool findings_has_problem(const struct findings *findings);
void findings_print(const struct findings *findings, enum format format);
