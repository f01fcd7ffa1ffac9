#include "checkup.h"

#include "access.h"
#include "attacher.h"
#include "log.h"
#include "node_facts.h"
#include "process_list.h"

struct visit {
    uint64_t connection_id;
    uint32_t pid;
    Gpud__AttachResult *result; /* NULL without a PID */
};

static void answer(struct connection *connection, const struct visit *visit,
                   const struct node_facts *facts) {
    const char *ban = attach_ban(&connection->daemon->config, &connection->peer);
    Gpud__Checkup checkup = GPUD__CHECKUP__INIT;
    checkup.daemon_uid = geteuid();
    checkup.nvml_error = (char *)facts->survey.error;
    checkup.driver = (char *)facts->survey.driver;
    checkup.cuda_version = (uint32_t)facts->survey.cuda_version;
    checkup.gpu_count = facts->survey.gpu_count;
    checkup.cupti = (char *)facts->cupti;
    checkup.cupti_major = *facts->cupti ? (uint32_t)facts->cupti_major : 0;
    checkup.attach_ban = ban ? (char *)ban : "";
    checkup.yama_scope = procfs_yama_scope();

    struct process_entry entry;
    Gpud__Outcome outcome = GPUD__OUTCOME__INIT;
    if (visit->result) {
        outcome.pid = visit->pid;
        outcome.code = visit->result->code;
        outcome.text = visit->result->text;
        checkup.attach = &outcome;
        checkup.examination = visit->result->examination;
        if (process_list_describe(connection, &facts->survey, (pid_t)visit->pid, &entry))
            checkup.process = &entry.info;
    }
    connection->awaited = AWAIT_NOTHING;
    connection_send(connection, MESSAGE(CHECKUP, checkup, &checkup), -1);
}

static void on_facts(void *context, const struct node_facts *facts) {
    AUTO_FREE struct visit *visit = context;
    struct connection *connection = connection_find(visit->connection_id);
    if (connection)
        answer(connection, visit, facts);
    if (visit->result)
        gpud__attach_result__free_unpacked(visit->result, NULL);
}

static void on_examined(void *context, const Gpud__AttachResult *result) {
    struct visit *visit = context;
    struct connection *connection = connection_find(visit->connection_id);
    if (!connection) {
        free(visit);
        return;
    }
    /* protobuf-c has no other way to copy a message. */
    AUTO_FREE uint8_t *packed = must_allocate(gpud__attach_result__get_packed_size(result) + 1);
    visit->result =
        gpud__attach_result__unpack(NULL, gpud__attach_result__pack(result, packed), packed);
    node_facts_fetch(connection->daemon, on_facts, visit);
}

void checkup_begin(struct connection *connection, const Gpud__DoctorRequest *request) {
    if (!access_takes_pids(connection, request->pid != 0))
        return;
    struct failure failure;
    struct attach_order order = {connection->peer, .examine = true, .done = on_examined};
    int r =
        request->pid ? access_hold(&connection->peer, request->pid, &order.process, &failure) : 0;
    if (r < 0 && r != -EPERM) {
        connection_send_error(connection, r, "process %u %s", request->pid, failure.text);
        return;
    }

    struct visit *visit = order.context = must_allocate(sizeof(*visit));
    *visit = (struct visit){connection->id, request->pid};
    connection->awaited = AWAIT_LOOKUP;
    Gpud__AttachResult refusal = GPUD__ATTACH_RESULT__INIT;
    refusal.code = -r;
    refusal.text = failure.text;
    if (r < 0)
        on_examined(visit, &refusal);
    else if (request->pid)
        attach_begin(connection->daemon, &order);
    else
        node_facts_fetch(connection->daemon, on_facts, visit);
}
