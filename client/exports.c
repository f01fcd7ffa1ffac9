/* Everything that libgpud.so exports: gpud.h, and the entry points that CUDA and NVTX look for in
 * the library named by CUDA_INJECTION64_PATH and NVTX_INJECTION64_PATH, the one that an attach
 * calls, and the one with which the Python package chooses a daemon. */
#include "gpud.h"

#include "client.h"
#include "copies.h"
#include "cupti/collector.h"
#include "daemon_link.h"
#include "nvtx/hooks.h"
#include "ranges.h"
#include "request.h"

void gpud_attach(int socket_fd);
int gpud_connect(const char *socket_path);
int InitializeInjection(void);
int InitializeInjectionNvtx2(void *get_export_table);
int InitializeInjectionNvtxExtension(void *module);

/* gpud.h's ranges nest on their own, as an NVTX domain's do. Only the address matters. */
static const char own_stack;

void gpud_range_push(const char *name) {
    enum client_mode mode = client_mode();
    if (mode == CLIENT_RECORDING)
        ranges_push_named(&own_stack, name);
    else if (mode == CLIENT_FORWARDING)
        copies_owner()->range_push(name);
}

void gpud_range_pop(void) {
    enum client_mode mode = client_mode();
    if (mode == CLIENT_RECORDING)
        ranges_pop(&own_stack, NULL);
    else if (mode == CLIENT_FORWARDING)
        copies_owner()->range_pop();
}

uint64_t gpud_range_start(const char *name) {
    enum client_mode mode = client_mode();
    if (mode == CLIENT_RECORDING)
        return ranges_start(&(struct event){.name = text_of(name)});
    return mode == CLIENT_FORWARDING ? copies_owner()->range_start(name) : 0;
}

void gpud_range_end(uint64_t id) {
    enum client_mode mode = client_mode();
    if (mode == CLIENT_RECORDING)
        ranges_end(id, NULL);
    else if (mode == CLIENT_FORWARDING)
        copies_owner()->range_end(id);
}

void gpud_mark(const char *name) {
    enum client_mode mode = client_mode();
    if (mode == CLIENT_RECORDING)
        ranges_instant(RECORD_MARK, &(struct event){.name = text_of(name)});
    else if (mode == CLIENT_FORWARDING)
        copies_owner()->mark(name);
}

void gpud_counter(const char *name, double value) {
    enum client_mode mode = client_mode();
    if (mode == CLIENT_RECORDING) {
        struct event event = {.name = text_of(name), .payload = {VALUE_REAL, {.as_real = value}}};
        ranges_instant(RECORD_COUNTER, &event);
    } else if (mode == CLIENT_FORWARDING) {
        copies_owner()->counter(name, value);
    }
}

int gpud_is_recording(void) {
    enum client_mode mode = client_mode();
    if (mode == CLIENT_RECORDING)
        return !ranges_are_paused();
    return mode == CLIENT_FORWARDING ? copies_owner()->is_recording() : 0;
}

uint64_t gpud_task_range_start(const char *name, uint64_t parent) {
    enum client_mode mode = client_mode();
    if (mode == CLIENT_RECORDING)
        return ranges_start_for_task(&(struct event){.name = text_of(name)}, parent);
    return mode == CLIENT_FORWARDING ? copies_owner()->task_range_start(name, parent) : 0;
}

void gpud_task_range_use(uint64_t id, uintptr_t task, const uintptr_t *running) {
    /* Idle too: a stop records launches for a while yet, and `running` may be about to go. */
    if (client_mode() == CLIENT_FORWARDING)
        copies_owner()->task_range_use(id, task, running);
    else
        ranges_use_for_task(id, task, running);
}

int gpud_connect(const char *socket_path) {
    if (client_rouse() == CLIENT_FORWARDING)
        return copies_owner()->connect(socket_path);
    return daemon_link_move(socket_path);
}

int gpud_start(const struct gpud_options *options) {
    if (client_rouse() == CLIENT_FORWARDING)
        return copies_owner()->start(options);
    return request_start(options);
}

int gpud_stop(void) {
    if (client_mode() == CLIENT_FORWARDING)
        return copies_owner()->stop();
    return request_stop();
}

/* The attach finds the first copy by its soname, and that is the owner. */
void gpud_attach(int socket_fd) {
    client_attach(socket_fd);
}

/* All three return 1 whatever happens: on 0, NVTX would unload the library. */

int InitializeInjection(void) {
    if (client_rouse() == CLIENT_FORWARDING)
        return copies_owner()->inject_cuda();
    collector_on_cuda_init();
    return 1;
}

int InitializeInjectionNvtx2(void *get_export_table) {
    if (client_rouse() == CLIENT_FORWARDING)
        return copies_owner()->inject_nvtx(get_export_table);
    nvtx_install(get_export_table);
    return 1;
}

int InitializeInjectionNvtxExtension(void *module) {
    if (client_rouse() == CLIENT_FORWARDING)
        return copies_owner()->inject_nvtx_extension(module);
    nvtx_install_extension(module);
    return 1;
}
