#include "gpu_list.h"

#include "log.h"
#include "monitor.h"

#include <string.h>

static bool may_see(const struct peer *caller, const struct gpu *gpu) {
    bool allowed = sees_all_gpus(caller->uid, caller->admin);
    for (size_t i = 0; i < gpu->user_count && !allowed; i++) {
        uid_t owner;
        allowed = procfs_owner(gpu->users[i].pid, &owner) == 0 && owner == caller->uid;
    }
    return allowed;
}

static void describe(const struct peer *caller, const struct gpu *gpu, struct gpu_entry *entry) {
    Gpud__GpuInfo *info = &entry->info;
    bool current = monitor_is_current(gpu);
    info->hidden = current && !may_see(caller, gpu);
    const char *note = !current       ? monitor_explain_silence()
                       : info->hidden ? "no process of yours is on it"
                                      : "";
    int64_t gauges[GAUGE_COUNT];
    for (size_t i = 0; i < GAUGE_COUNT; i++)
        gauges[i] = *note ? GAUGE_UNKNOWN : gpu->reading.gauges[i];
    info->name = memcpy(entry->name, gpu->name, sizeof(entry->name));
    info->note = (char *)note;
    info->busy_percent = gauges[GAUGE_BUSY_PERCENT];
    info->memory_bytes = gauges[GAUGE_MEMORY_BYTES];
    info->total_bytes = gauges[GAUGE_TOTAL_BYTES];
    info->milliwatts = gauges[GAUGE_POWER_MW];
    info->sm_mhz = gauges[GAUGE_SM_MHZ];
    info->celsius = gauges[GAUGE_CELSIUS];
    info->throttle = (char *)throttle_format(gauges[GAUGE_THROTTLE], entry->throttle);
    if (*note)
        return;
    /* It may be from an earlier job. */
    info->last_xid = sees_all_gpus(caller->uid, caller->admin) ? gpu->last_xid : 0;
    info->counted_s = gpu->counted_s;
    info->totals = entry->totals;
    info->n_totals = ACTIVITY_COUNT;
    for (size_t i = 0; i < ACTIVITY_COUNT; i++)
        entry->totals[i] = gpu->counted[i] ? gpu->totals[i] : -1;
}

struct gpu_list *gpu_list_new(const struct peer *caller) {
    struct gpu_list *list = must_allocate(sizeof(*list));
    monitor_want();
    monitor_survey(&list->survey);
    list->starting = monitor_is_starting();
    list->count = node_gpus.count;
    for (size_t i = 0; i < list->count; i++) {
        struct gpu_entry *entry = &list->entries[i];
        gpud__gpu_info__init(&entry->info);
        entry->info.index = (uint32_t)i;
        describe(caller, &node_gpus.list[i], entry);
        list->pointers[i] = &entry->info;
    }
    return list;
}
