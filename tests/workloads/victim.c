/* A program that has never heard of gpud, and notices whatever an attach does to it.
 *
 *   victim MODE [THREADS]
 *
 * It says "ready", and repeats the mode's step until SIGUSR1 comes. Then it says "ok" and exits
 * with 0. A step that finds a changed result ends it with 1. With THREADS, that many more threads
 * repeat the step too. */
#include "base.h"

#include <dlfcn.h>
#include <immintrin.h>
#include <libgen.h>
#include <limits.h>
#include <link.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/time.h>

#define CHECK(condition) check(condition, #condition)
#define MAX_THREADS 16
#define SLEEP_NS (3 * NS_PER_S)

static atomic_bool over;
static int wake[2]; /* becomes readable when it is over */
static sem_t wake_semaphore;
static char plugin[PATH_MAX];

static void check(bool holds, const char *what) {
    if (!holds) {
        dprintf(STDERR_FILENO, "changed: %s (errno %d)\n", what, errno);
        _exit(1);
    }
}

static void on_end(int number) {
    over = true;
    CHECK(write(wake[1], "................", MAX_THREADS) > 0);
    for (int i = 0; i <= MAX_THREADS; i++)
        sem_post(&wake_semaphore);
}

static void step_malloc(void) {
    static __thread unsigned seed = 1;
    volatile unsigned char *blocks[32];
    for (size_t i = 0; i < ARRAY_SIZE(blocks); i++) {
        seed = seed * 1103515245 + 12345;
        blocks[i] = malloc(1 + (seed >> 8) % (i % 8 ? 3000 : 300000));
        blocks[i][0] = (unsigned char)i;
    }
    for (size_t i = 0; i < ARRAY_SIZE(blocks); i++) {
        CHECK(blocks[i * 7 % 32][0] == i * 7 % 32);
        free((void *)blocks[i * 7 % 32]);
    }
}

static void step_dlopen(void) {
    void *library = dlopen(plugin, RTLD_NOW);
    CHECK(library != NULL);
    int (*next)(void) = dlsym(library, "plugin_next");
    CHECK(next && next() >= 42);
    CHECK(dlclose(library) == 0);
}

/* Keeps values in the vector and general registers, the flags, errno and the red zone. */
static void step_vector(void) {
    enum {
        VECTOR_BYTES = 32,
        VECTORS = 16
    };
    unsigned char before[VECTOR_BYTES * VECTORS];
    unsigned char after[sizeof(before)];
    for (size_t i = 0; i < sizeof(before); i++)
        before[i] = (unsigned char)(i * 7 + 1);
    unsigned rounding = _MM_GET_ROUNDING_MODE();
    _MM_SET_ROUNDING_MODE(_MM_ROUND_UP);
    errno = EDOM;
    long changes;
    long count = 200000;
    __asm__ volatile(".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
                     "vmovdqu 32*\\n(%[before]), %%ymm\\n\n"
                     ".endr\n"
                     ".irp n, 8,9,10,11\n"
                     "mov $\\n, %%r\\n\n"
                     "movq $\\n, -8*(\\n+5)(%%rsp)\n"
                     ".endr\n"
                     "xor %%eax, %%eax\n"
                     "stc\n"
                     "std\n"
                     "1: vpxor %%ymm1, %%ymm0, %%ymm0\n"
                     "vpxor %%ymm1, %%ymm0, %%ymm0\n"
                     "dec %[count]\n"
                     "jnz 1b\n"
                     "cld\n"
                     "setnc %%al\n"
                     ".irp n, 8,9,10,11\n"
                     "sub -8*(\\n+5)(%%rsp), %%r\\n\n"
                     "or %%r\\n, %%rax\n"
                     ".endr\n"
                     ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15\n"
                     "vmovdqu %%ymm\\n, 32*\\n(%[after])\n"
                     ".endr\n"
                     : "=&a"(changes), [count] "+c"(count)
                     : [before] "S"(before), [after] "D"(after)
                     : "r8", "r9", "r10", "r11", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5",
                       "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14",
                       "xmm15", "memory", "cc");
    CHECK(errno == EDOM && changes == 0 && memcmp(before, after, sizeof(before)) == 0);
    CHECK(_MM_GET_ROUNDING_MODE() == _MM_ROUND_UP);
    _MM_SET_ROUNDING_MODE(rounding);
}

static void step_epoll(void) {
    AUTO_CLOSE int fd = epoll_create1(0);
    struct epoll_event event = {EPOLLIN};
    epoll_ctl(fd, EPOLL_CTL_ADD, wake[0], &event);
    CHECK(epoll_wait(fd, &event, 1, -1) == 1 || over);
}

static void step_read(void) {
    char byte;
    CHECK(read(wake[0], &byte, 1) == 1 || over);
}

static void step_semaphore(void) {
    CHECK(sem_wait(&wake_semaphore) == 0 || over);
}

static void step_poll(void) {
    int64_t start_ns = monotonic_ns();
    int ready = poll(&(struct pollfd){wake[0], POLLIN}, 1, 20);
    CHECK(over || (ready == 0 && monotonic_ns() - start_ns >= 20 * NS_PER_MS));
}

/* Has its own mask while it waits, and must get the usual one back. */
static void step_suspend(void) {
    sigset_t mask;
    sigset_t open_mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR1);
    sigprocmask(SIG_BLOCK, &mask, &open_mask);
    if (!over)
        sigsuspend(&open_mask);
    sigprocmask(SIG_SETMASK, &open_mask, &mask);
    CHECK(over && sigismember(&mask, SIGUSR1) && !sigismember(&mask, SIGUSR2));
}

/* Says how long each sleep took. The kernel alone knows how much of it is left. */
static void step_sleep(void) {
    int64_t start_ns = monotonic_ns();
    CHECK(nanosleep(&(struct timespec){SLEEP_NS / NS_PER_S}, NULL) == 0 || over);
    if (!over)
        dprintf(STDOUT_FILENO, "%lld\n", (long long)(monotonic_ns() - start_ns));
}

static atomic_long ticks;

static void on_tick(int number) {
    for (volatile int i = 0; i < 20000; i++)
        continue;
    ticks++;
}

/* The handler often runs with malloc's lock held below it. */
static void step_signals(void) {
    static atomic_bool ticking;
    if (!atomic_exchange(&ticking, true)) {
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_tick, .sa_flags = SA_RESTART},
                  NULL);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    }
    step_malloc();
}

/* One signal at a time, and none may be lost or leave the wait unbroken. */
static void step_alarm(void) {
    sigset_t mask;
    sigset_t alarm_only;
    sigemptyset(&alarm_only);
    sigaddset(&alarm_only, SIGALRM);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_tick}, NULL);
    sigprocmask(SIG_BLOCK, &alarm_only, &mask);
    long before = ticks;
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 500}}, NULL);
    int ready = ppoll(&(struct pollfd){wake[0], POLLIN}, 1, &(struct timespec){10}, &mask);
    CHECK(over || (ready < 0 && errno == EINTR && ticks == before + 1));
    sigprocmask(SIG_SETMASK, &mask, NULL);
}

/* Says each time that a signal has ended its wait. */
static void step_pause(void) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_tick}, NULL);
    pause();
    if (!over)
        dprintf(STDOUT_FILENO, "woken\n");
}

static int wait_for_end(struct dl_phdr_info *object, size_t size, void *unused) {
    while (!over)
        step_poll();
    return 1;
}

/* These two never come to a safe point. */
static void step_loader_lock(void) {
    dl_iterate_phdr(wait_for_end, NULL);
}

static void on_stay(int number) {
    wait_for_end(NULL, 0, NULL);
    ticks++;
}

static void step_handler(void) {
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = on_stay}, NULL);
    raise(SIGUSR2);
}

/* Stopping it would make this return early, having written only a part. */
static void step_write(void) {
    static char bytes[1 << 20];
    int ends[2];
    CHECK(pipe(ends) == 0);
    CHECK(write(ends[1], bytes, sizeof(bytes)) == sizeof(bytes) || over);
}

/* So would these: one read that runs for long, and one that sleeps with half of its bytes. */
static void step_stream(void) {
    static char bytes[8 << 20];
    AUTO_CLOSE int fd = open("/dev/urandom", O_RDONLY);
    CHECK(read(fd, bytes, sizeof(bytes)) == sizeof(bytes) || over);
}

static void step_low_water(void) {
    char bytes[8] = "";
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 && write(ends[1], bytes, 4) == 4);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVLOWAT, &(int){sizeof(bytes)}, sizeof(int));
    CHECK(read(ends[0], bytes, sizeof(bytes)) == sizeof(bytes) || over);
}

/* Waits near the end of a stack of 256 KiB. */
static void step_deep(void) {
    volatile char filler[236 << 10];
    filler[0] = 0;
    step_read();
    CHECK(filler[0] == 0);
}

static void step_guarded(void) {
    static _Alignas(4096) char page[4096] = {1};
    page[1] = 1;
    CHECK(mprotect(page, sizeof(page), PROT_NONE) == 0);
    step_read();
    mprotect(page, sizeof(page), PROT_READ | PROT_WRITE);
}

static void step_undumpable(void) {
    prctl(PR_SET_DUMPABLE, 0);
    step_read();
}

static const struct mode {
    const char *name;
    void (*step)(void);
} modes[] = {
#define MODE(name) \
    { #name, step_##name }
    // clang-format off
    MODE(malloc), MODE(dlopen), MODE(vector), MODE(epoll), MODE(read), MODE(semaphore), MODE(poll),
    MODE(suspend), MODE(sleep), MODE(signals), MODE(alarm), MODE(pause), MODE(loader_lock),
    MODE(handler), MODE(write), MODE(stream), MODE(low_water), MODE(deep), MODE(guarded),
    MODE(undumpable),
    // clang-format on
};

static void *repeat(void *mode) {
    while (!over)
        ((const struct mode *)mode)->step();
    return NULL;
}

static void *do_nothing(void *unused) {
    return NULL;
}

int main(int argc, char **argv) {
    const struct mode *mode = modes;
    while (argc > 1 && mode < modes + ARRAY_SIZE(modes) && strcmp(mode->name, argv[1]) != 0)
        mode++;
    long count = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    CHECK(argc > 1 && mode < modes + ARRAY_SIZE(modes) && count < MAX_THREADS && pipe(wake) == 0);
    snprintf(plugin, sizeof(plugin), "%s/libplugin.so", dirname(argv[0]));
    sem_init(&wake_semaphore, 0, 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_end}, NULL);

    /* With one arena, and once there has been a thread, all of malloc is under one lock. */
    pthread_t threads[MAX_THREADS];
    mallopt(M_ARENA_MAX, 1);
    if (argc > 2) {
        pthread_create(&threads[0], NULL, do_nothing, NULL);
        pthread_join(threads[0], NULL);
    }
    for (long i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, repeat, (void *)mode);
    dprintf(STDOUT_FILENO, "ready\n");
    repeat((void *)mode);
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    dprintf(STDOUT_FILENO, "ok\n");
    return 0;
}
