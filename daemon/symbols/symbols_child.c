#include "symbols_child.h"

#include "frame.h"
#include "ingest/demangle.h"
#include "log.h"
#include "record.h"
#include "sandbox.h"
#include "symbol_file.h"

#include <search.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define CHANNEL STDIN_FILENO
#define HEAP_BYTES (UINT64_C(2) << 30)

struct question {
    struct question *next;
    int64_t place;
    uint64_t address;
};

/* Both start with their keys, for tsearch. Processes share files, as ranks do. */
struct module {
    uint64_t key[2];
    bool has_come;
    struct symbol_file *file; /* NULL if it cannot be read */
    struct question *early;
};

struct known_file {
    uint64_t key[2];
    struct symbol_file *file;
};

static int compare_keys(const void *a, const void *b) {
    return memcmp(a, b, 2 * sizeof(uint64_t));
}

/* A new one is zeroed, but for its key. */
static void *find_or_add(void **tree, uint64_t first, uint64_t second, size_t bytes) {
    const uint64_t key[] = {first, second};
    void **found = tfind(key, tree, compare_keys);
    if (!found)
        found = tsearch(memcpy(must_allocate(bytes), key, sizeof(key)), tree, compare_keys);
    if (!found)
        _exit(EXIT_FAILURE);
    return *found;
}

static struct module *module_of(uint64_t key) {
    static void *modules;
    return find_or_add(&modules, key, 0, sizeof(struct module));
}

static ProtobufCBinaryData bytes_of(const char *text) {
    return (ProtobufCBinaryData){text ? strnlen(text, NAME_MAX_BYTES) : 0, (uint8_t *)text};
}

static void answer(struct symbol_file *file, int64_t place, uint64_t address) {
    static struct source_line found[MAX_INLINED];
    static char names[MAX_INLINED][DEMANGLED_MAX_BYTES];
    Gpud__PlaceLine lines[MAX_INLINED];
    Gpud__PlaceLine *pointers[MAX_INLINED];
    Gpud__PlaceAnswer reply = GPUD__PLACE_ANSWER__INIT;
    reply.place = place;
    reply.lines = pointers;
    reply.n_lines = symbol_file_look_up(file, address, found);
    for (size_t i = 0; i < reply.n_lines; i++) {
        gpud__place_line__init(pointers[i] = &lines[i]);
        demangle_frame(found[i].function ? found[i].function : "", names[i]);
        lines[i].function = bytes_of(names[i]);
        lines[i].file = bytes_of(found[i].file);
        lines[i].line = found[i].line;
    }
    if (frame_send(CHANNEL, MESSAGE(PLACE_ANSWER, place_answer, &reply), -1, NO_DEADLINE) < 0)
        _exit(EXIT_FAILURE);
}

static void on_question(const Gpud__PlaceQuestion *asked) {
    struct module *module = module_of(asked->module);
    if (module->file)
        answer(module->file, asked->place, asked->address);
    if (module->has_come)
        return;
    struct question *question = must_allocate(sizeof(*question));
    *question = (struct question){module->early, asked->place, asked->address};
    module->early = question;
}

static void on_file(uint64_t key, int fd) {
    static void *files;
    struct module *module = module_of(key);
    struct stat status;
    if (module->has_come || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return;
    /* Its mapping keeps a file's number from going to another. But one can be written over. */
    struct known_file *known =
        find_or_add(&files, status.st_ino,
                    status.st_dev * HASH_FACTOR + status.st_mtim.tv_sec * (uint64_t)NS_PER_S +
                        status.st_mtim.tv_nsec,
                    sizeof(*known));
    if (!known->file)
        known->file = symbol_file_open(fd);
    module->file = known->file;
    module->has_come = true;
    while (module->early) {
        AUTO_FREE struct question *question = module->early;
        module->early = question->next;
        if (module->file)
            answer(module->file, question->place, question->address);
    }
}

static void set_limits(void) {
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
    setrlimit(RLIMIT_DATA, &(struct rlimit){HEAP_BYTES, HEAP_BYTES});
#endif
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    struct rlimit stack;
    if (getrlimit(RLIMIT_STACK, &stack) == 0)
        setrlimit(RLIMIT_STACK,
                  &(struct rlimit){MIN(stack.rlim_max, DEMANGLE_STACK_BYTES), stack.rlim_max});
}

void symbols_child_main(void) {
    prctl(PR_SET_NAME, "gpud-symbols");
    /* Ctrl-C reaches the daemon too, which then ends its sessions in order. */
    signal(SIGINT, SIG_IGN);
    syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0);
    set_limits();
    int r = sandbox_drop_root();
    /* In a user namespace that has only root, there is nobody else to be. The filter still holds.
     */
    if (r == 0 || r == -EINVAL || r == -EPERM)
        r = sandbox_enter();
    if (r < 0) {
        log_error("cannot confine the child that reads symbols: %s", strerror(-r));
        _exit(EXIT_FAILURE);
    }

    struct frame_reader reader;
    frame_reader_init(&reader, FRAME_REQUEST_MAX_BYTES);
    for (;;) {
        AUTO_MESSAGE Gpud__Message *message = NULL;
        AUTO_CLOSE int fd = -1;
        if (frame_receive(&reader, CHANNEL, NO_DEADLINE, &message, &fd) < 0)
            _exit(EXIT_SUCCESS);
        if (message->body_case == GPUD__MESSAGE__BODY_MODULE_FILE)
            on_file(message->module_file->module, fd);
        else if (message->body_case == GPUD__MESSAGE__BODY_PLACE_QUESTION)
            on_question(message->place_question);
    }
}
