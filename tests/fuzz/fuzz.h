/* What the libFuzzer targets share. */
#pragma once

#include "rig.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

#define FUZZ_SESSION 1

/* Opens a fresh store in the working directory. */
static inline void fuzz_open(struct rig *rig, uint32_t chunks) {
    static char directory[] = "store-XXXXXX";
    static bool made;
    made = made || mkdtemp(directory);
    char path[PATH_MAX];
    catalogue_store_path(directory, FUZZ_SESSION, "", path);
    unlink(path);
    rig_open(rig, directory, FUZZ_SESSION, chunks);
}

/* Whatever came in, the store is sound, and nothing was put down to another process. */
static inline void fuzz_close(struct rig *rig) {
    AUTO_CLOSE_DB sqlite3 *db = rig_close(rig);
    rig_require(rig_ask(db, "SELECT quick_check = 'ok' FROM pragma_quick_check"));
    rig_require(!rig_ask(db, "SELECT count(*) FROM (SELECT process_id FROM ranges UNION ALL "
                             "SELECT process_id FROM api_calls UNION ALL "
                             "SELECT process_id FROM kernel_totals) WHERE process_id != 3"));
}
