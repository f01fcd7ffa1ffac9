/* Launches kernels on the stand-in driver through frames of every awkward kind. Each argument names
 * a shape, or else is a library to call through; "wait" reads a line. A kernel is named after its
 * argument. */
#include "base.h"
#include "double.h"

#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#define KEEP __attribute__((noinline))
#define NO_TAIL_CALL() __asm__ volatile("")

static const char *kernel;

INLINE void inlined(void) {
    int64_t duration_ns = 1000;
    CUfunction function;
    cuModuleGetFunction(&function, NULL, kernel);
    cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&duration_ns}, NULL); /* A */
}

KEEP static void launch(void) {
    inlined(); /* B */
}

KEEP static void plain(void) {
    launch(); /* C */
    NO_TAIL_CALL();
}

KEEP static void realigned(void) {
    _Alignas(128) char aligned[128];
    char *varying = alloca(strlen(kernel));
    __asm__ volatile("" : : "r"(aligned), "r"(varying) : "memory");
    plain();
    NO_TAIL_CALL();
}

KEEP static void descend(int depth) { // NOLINT(misc-no-recursion)
    if (depth)
        descend(depth - 1);
    else
        launch();
    NO_TAIL_CALL();
}

static void deep(void) {
    descend(1000);
}

KEEP static void *in_thread(void *unused) {
    plain();
    return NULL;
}

static void thread(void) {
    pthread_t id;
    pthread_create(&id, NULL, in_thread, NULL);
    pthread_join(id, NULL);
}

static void on_other_stack(void (*function)(void)) {
    enum {
        BYTES = 1 << 20
    };
    static ucontext_t caller, callee;
    /* At the heap's end, which glibc counts as part of a stack that has no limit. */
    char *stack = sbrk(BYTES);
    getcontext(&callee);
    callee.uc_stack = (stack_t){.ss_sp = stack, .ss_size = BYTES};
    callee.uc_link = &caller;
    makecontext(&callee, function, 0);
    swapcontext(&caller, &callee);
}

static void coroutine(void) {
    on_other_stack(plain);
}

/* Code without tables: push rbp; lea rbp, [rsp + offset]; call rdi; pop rbp; ret. */
KEEP static void through_generated_code(int32_t offset) {
    uint8_t code[] = {0x55, 0x48, 0x8d, 0xac, 0x24, 0, 0, 0, 0, 0xff, 0xd7, 0x5d, 0xc3};
    memcpy(code + 5, &offset, sizeof(offset));
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof(code));
    mprotect(page, 4096, PROT_READ | PROT_EXEC);
    ((void (*)(void (*)(void)))page)(plain);
    NO_TAIL_CALL();
}

static void generated(void) {
    through_generated_code(0);
}

/* Its rbp points past the end of the stack. */
static void lying(void) {
    through_generated_code(1 << 19);
}

static void lying_coroutine(void) {
    on_other_stack(lying);
}

static void wait_for_line(void) {
    char line[16];
    puts("ready");
    fflush(stdout);
    if (!fgets(line, sizeof(line), stdin))
        exit(EXIT_FAILURE);
}

static void through_library(void) {
    void *library = dlopen(kernel, RTLD_NOW);
    void (*call)(void (*)(void)) = dlsym(library, "call");
    if (getenv("WAIT_WHEN_LOADED"))
        wait_for_line();
    call(plain);
    dlclose(library);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*run)(void);
    } shapes[] = {{"plain", plain},         {"realigned", realigned},
                  {"deep", deep},           {"thread", thread},
                  {"coroutine", coroutine}, {"generated", generated},
                  {"lying", lying},         {"lying_coroutine", lying_coroutine},
                  {"wait", wait_for_line}};
    cuInit(0);
    for (int i = 1; i < argc; i++) {
        void (*run)(void) = through_library;
        kernel = argv[i];
        for (size_t j = 0; j < ARRAY_SIZE(shapes); j++)
            run = strcmp(kernel, shapes[j].name) == 0 ? shapes[j].run : run;
        run(); /* D */
    }
    return cuCtxSynchronize() != CUDA_SUCCESS; /* E */
}
