#include "planting.h"

#include <signal.h>
#include <string.h>
#include <xxhash.h>

#define PAGE_BYTES 4096
#define MARK_PREFIX UINT64_C(0x67707564) /* "gpud" */

static size_t code_bytes(void) {
    return (size_t)((uintptr_t)__stop_gpud_stub - (uintptr_t)__start_gpud_stub);
}

static uint64_t code_address(const struct planting *planting) {
    return planting->address + STUB_PARAMETER_BYTES;
}

/* Differs between releases whose stubs differ. */
static uint64_t own_mark(void) {
    return MARK_PREFIX << 32 | (uint32_t)XXH3_64bits(__start_gpud_stub, code_bytes());
}

/* Every release puts its stub at the start of the padding, and so finds another's. */
static uint64_t room_in(const struct target *target, const struct module *module) {
    uint64_t address = roundup(module->code_end, 16);
    uint64_t page_end = roundup(module->code_end, PAGE_BYTES);
    const struct mapping *mapping = target_mapping_at(target, address);
    struct stub_parameters there;
    if (address + STUB_PARAMETER_BYTES + code_bytes() > page_end ||
        (module->after_code && module->after_code < page_end) || !mapping ||
        strcmp(mapping->access, "r-xp") != 0 ||
        !target_read(target, address, &there, sizeof(there)))
        return 0;
    return there.mark >> 32 != MARK_PREFIX || there.mark == own_mark() ? address : 0;
}

int planting_prepare(struct planting *planting, const struct target *target,
                     const struct runtime *runtime, struct failure *failure) {
    /* From the last, which is the loader or glibc: they vary least. The vDSO is the last resort. */
    planting->address = 0;
    for (int vdso = 0; vdso <= 1; vdso++)
        for (size_t i = runtime->permanent_count; i > 0 && !planting->address; i--)
            if ((strcmp(runtime->permanent[i - 1].path, "[vdso]") == 0) == vdso)
                planting->address = room_in(target, &runtime->permanent[i - 1]);
    if (!planting->address)
        return fail(failure, -ENOSPC,
                    "has no padding after its code in which gpud's %zu bytes would fit; launch it "
                    "with gpuctl run --idle instead",
                    STUB_PARAMETER_BYTES + code_bytes());

    struct stub_parameters *parameters = &planting->parameters;
    parameters->syscall_address = runtime->functions.syscall;
    parameters->errno_location_address = runtime->functions.errno_location;
    parameters->pthread_create_address = runtime->functions.pthread_create;
    parameters->pthread_detach_address = runtime->functions.pthread_detach;
    parameters->dlopen_address = runtime->functions.dlopen;
    parameters->dlsym_address = runtime->functions.dlsym;
    parameters->dlerror_address = runtime->functions.dlerror;
    parameters->mark = own_mark();
    return 0;
}

/* `return_address` is 0 unless a return is to be redirected. */
static int plant(struct planting *planting, const struct target *target, uint64_t return_address,
                 struct failure *failure) {
    struct stub_parameters there;
    if (!target_read(target, planting->address, &there, sizeof(there)))
        return -EAGAIN;
    uint64_t promised = there.mark == own_mark() ? there.redirected_return : 0;
    if (promised && return_address && promised != return_address)
        return -EAGAIN;
    planting->parameters.redirected_return = promised ? promised : return_address;

    if (!target_write(target, code_address(planting), __start_gpud_stub, code_bytes()) ||
        !target_write(target, planting->address, &planting->parameters, STUB_PARAMETER_BYTES))
        return procfs_has_ended(&target->process)
                   ? target_fail_ended(failure)
                   : fail(failure, -EACCES,
                          "has code that this kernel lets no debugger write to (see "
                          "proc_mem.force_override); launch it with gpuctl run --idle instead");
    return 0;
}

int planting_divert(struct planting *planting, const struct target *target, struct tracee *tracee,
                    struct failure *failure) {
    struct stub_record record;
    struct tracee diverted = *tracee;
    arch_divert(&diverted.registers, code_address(planting), &record);
    if (!tracee_signal_mask(tracee, &record.signal_mask) ||
        !target_write(target, arch_sp(&diverted.registers), &record, sizeof(record)))
        return -EAGAIN;
    int r = plant(planting, target, 0, failure);
    if (r < 0)
        return r;
    if (!tracee_store_registers(&diverted))
        return -EAGAIN;
    /* The stub does this too, but by then a signal that came during the stop has been handled, and
     * could no longer end the thread's system call. */
    tracee_set_signal_mask(tracee, record.signal_mask | STUB_BLOCKED_SIGNALS);
    return 0;
}

static bool replace_word(const struct target *target, uint64_t address, uint64_t expected,
                         uint64_t replacement) {
    uint64_t word;
    return target_read(target, address, &word, sizeof(word)) && word == expected &&
           target_write(target, address, &replacement, sizeof(replacement));
}

int planting_redirect_return(struct planting *planting, const struct target *target,
                             const struct verdict *verdict, struct failure *failure) {
    int r = plant(planting, target, verdict->return_address, failure);
    if (r < 0)
        return r;
    if (!replace_word(target, verdict->return_slot, verdict->return_address,
                      arch_return_entry(code_address(planting))))
        return -EAGAIN;
    planting->return_slot = verdict->return_slot;
    return 0;
}

bool planting_restore_return(const struct planting *planting, const struct target *target,
                             const struct tracee *tracee) {
    return arch_sp(&tracee->registers) <= planting->return_slot &&
           replace_word(target, planting->return_slot, arch_return_entry(code_address(planting)),
                        planting->parameters.redirected_return);
}
