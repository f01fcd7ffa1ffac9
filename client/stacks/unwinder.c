#include "unwinder.h"

#include "client.h"
#include "module_list.h"
#include "peek.h"

/* No callback is this deep. Without the driver among them, the frames so far all count. */
#define MAX_CALLBACK_FRAMES 32
/* With no limit on the stack, glibc counts all down to the heap as the main thread's. */
#define MAX_STACK_BYTES ((size_t)64 << 20)
#define WORD sizeof(uintptr_t)

void unwinder_init(struct unwinder *unwinder) {
    pthread_attr_t attributes;
    void *start;
    size_t bytes;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0)
        return;
    if (pthread_attr_getstack(&attributes, &start, &bytes) == 0) {
        unwinder->stack_end = (uintptr_t)start + bytes;
        unwinder->stack_start = unwinder->stack_end - MIN(bytes, MAX_STACK_BYTES);
    }
    pthread_attr_destroy(&attributes);
}

COLD static struct known_return *learn(struct known_return *slot, uintptr_t address) {
    BORROW_THREAD();
    struct known_return known = {address};
    const struct module *module = module_list_find(address - 1);
    /* Code that is compiled as it runs has no tables, but mostly keeps frame pointers. */
    known.rule = module ? frame_rule_find(&module->object, address - 1)
                        : (struct frame_rule){2 * WORD, -2 * (int)WORD, BASE_RBP};
    known.module = module ? module->number : 0;
    known.role = module ? module->role : ROLE_OTHER;
    slot[1] = slot[0];
    slot[0] = known;
    return slot;
}

INLINE const struct known_return *recall(struct unwinder *unwinder, uintptr_t address) {
    struct known_return *slot =
        &unwinder->known[(address * HASH_FACTOR >> 40) % (UNWINDER_SLOTS / 2) * 2];
    return slot[0].address == address   ? &slot[0]
           : slot[1].address == address ? &slot[1]
                                        : learn(slot, address);
}

/* Coroutines have stacks of their own, whose ends nobody tells. */
COLD static bool is_readable(struct unwinder *unwinder, uintptr_t address) {
    BORROW_THREAD();
    uintptr_t page = address & -PEEK_PAGE_BYTES;
    if (page != unwinder->readable_page && !peek_can_read(address))
        return false;
    unwinder->readable_page = page;
    return true;
}

/* Reads a word of the frame that starts at rsp, or of a caller's. */
INLINE bool read_stack(struct unwinder *unwinder, uintptr_t address, uintptr_t *word) {
    bool on_own = unwinder->rsp >= unwinder->stack_start && unwinder->rsp < unwinder->stack_end;
    if (address < unwinder->rsp || address % WORD ||
        !(on_own ? address < unwinder->stack_end : is_readable(unwinder, address)))
        return false;
    *word = peek_word(address);
    return true;
}

INLINE bool go_to_caller(struct unwinder *unwinder, struct frame_rule rule) {
    uintptr_t end = (rule.base == BASE_RSP ? unwinder->rsp : unwinder->rbp) + rule.offset;
    if (rule.base == BASE_UNKNOWN ||
        (rule.base == BASE_REALIGNED && (!read_stack(unwinder, end, &end) ||
                                         !read_stack(unwinder, unwinder->rbp, &unwinder->rbp))) ||
        (rule.saved_rbp && !read_stack(unwinder, end + rule.saved_rbp, &unwinder->rbp)) ||
        !read_stack(unwinder, end - WORD, &unwinder->address))
        return false;
    unwinder->rsp = end;
    return true;
}

INLINE enum walk_end follow(struct unwinder *unwinder, bool until_interpreter) {
    while (unwinder->address) {
        if (unwinder->address >> 47 || unwinder->count == MAX_NATIVE_FRAMES)
            return WALK_CUT;
        const struct known_return *known = recall(unwinder, unwinder->address);
        if (known->role == ROLE_INTERPRETER && until_interpreter)
            return WALK_AT_INTERPRETER;
        if (known->role != ROLE_DRIVER) {
            unwinder->frames[unwinder->count++] =
                (struct native_frame){unwinder->address, known->module};
        } else if (!unwinder->past_driver && unwinder->count < MAX_CALLBACK_FRAMES) {
            unwinder->past_driver = true;
            unwinder->count = 0;
        }
        if (known->rule.base == BASE_OUTERMOST)
            break;
        if (!go_to_caller(unwinder, known->rule))
            return WALK_CUT;
    }
    return WALK_WHOLE;
}

__attribute__((noinline)) enum walk_end unwinder_walk(struct unwinder *unwinder) {
    /* Asking for the frame's address gives this function a frame pointer. */
    const uintptr_t *frame = __builtin_frame_address(0);
    /* A new address brings an unload to light, and the old ones before it may then be wrong. */
    for (bool again = false;; again = true) {
        uint32_t seen = module_list_epoch;
        if (unwinder->epoch != seen)
            memset(unwinder->known, 0, sizeof(unwinder->known));
        unwinder->epoch = seen;
        unwinder->rbp = peek_word((uintptr_t)frame);
        unwinder->address = (uintptr_t)__builtin_return_address(0);
        unwinder->rsp = (uintptr_t)(frame + 2);
        unwinder->readable_page = 1;
        unwinder->past_driver = false;
        unwinder->count = 0;
        enum walk_end end = follow(unwinder, true);
        if (module_list_epoch == seen || again)
            return end;
    }
}

enum walk_end unwinder_go_on(struct unwinder *unwinder) {
    return follow(unwinder, false);
}
