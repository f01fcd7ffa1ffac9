/* A library for victim.c to load and unload. Its thread-local variable makes the loader update the
 * tables that starting a thread reads. */
int plugin_next(void);

static __thread int count = 41;

int plugin_next(void) {
    return ++count;
}
