-- The tables of a session's store. They are built for appending and for size, and are not an
-- interface: readers use the views in views.sql.
--
-- * Times are nanoseconds from raw_session.epoch_ns, on the monotonic clock.
-- * Columns named for a text (name, domain, message, ...) hold an id in raw_strings.
-- * A range's or a launch's id is (process - 1) << 40 plus its number within the process. For a
--   launch that number is its correlation id, so device work finds its launch by rowid, whichever
--   of the two arrived first, and no row waits for another.
-- * Enumerations are the numbers in proto/record.h, or CUPTI's.
-- * There are no secondary indexes. SQLite makes one for a LEFT JOIN only if the columns have an
--   affinity, so views cast the ids that they work out and that are joined on.

-- `stored_until` is the time of the last commit, which is where an interrupted session ends. All
-- that happened before `sound_until` had been stored by then.
CREATE TABLE raw_session (
    id INTEGER NOT NULL, host TEXT, uid INTEGER, state TEXT NOT NULL, epoch_ns INTEGER NOT NULL,
    duration INTEGER, release TEXT, stored_until INTEGER, sound_until INTEGER
);
-- The same text can have several ids.
CREATE TABLE raw_strings (id INTEGER PRIMARY KEY, text TEXT);

CREATE TABLE raw_processes (
    id INTEGER PRIMARY KEY, pid INT, inner_pid INT, command INT, job INT, rank INT, pod INT,
    container INT, start INT
);
CREATE TABLE raw_process_ends (process INTEGER PRIMARY KEY, time INT, exit_code INT, signal INT);
-- When a process was recording, in a session of watch. `start` is NULL if it never was.
CREATE TABLE raw_traced (process INTEGER PRIMARY KEY, start INT, stop INT);
CREATE TABLE raw_labels (
    process INT, subject INT, key INT, name INT, PRIMARY KEY (process, subject, key)
) WITHOUT ROWID;
-- `ordinal` is the process's number for a device, and `device` the node's.
CREATE TABLE raw_devices (
    process INT, ordinal INT, device INT, uuid INT, name INT, multiprocessors INT,
    PRIMARY KEY (process, ordinal)
) WITHOUT ROWID;
-- Pairs of readings from which CUPTI's times were converted.
CREATE TABLE raw_clocks (process INT, time INT, cupti_ns INT);

-- A payload is a number, or JSON text.
CREATE TABLE raw_ranges (
    id INTEGER PRIMARY KEY, start INT, duration INT, end_payload, parent INT, depth INT, tid INT,
    name INT, domain INT, category INT, category_name INT, color INT, payload
);
CREATE TABLE raw_marks (
    process INT, time INT, tid INT, name INT, domain INT, category INT, category_name INT,
    color INT, payload
);
CREATE TABLE raw_counters (process INT, time INT, tid INT, name INT, value REAL);

-- What the scheduler gave to a thread between two samples.
CREATE TABLE raw_cpu (
    process INT, tid INT, start INT, duration INT, running INT, runnable INT, throttled INT
);

-- What a thread's calls have in common, time after time.
CREATE TABLE raw_sites (id INTEGER PRIMARY KEY, tid INT, name INT, result INT, attribution INT);
CREATE TABLE raw_launches (id INTEGER PRIMARY KEY, start INT, duration INT, site INT, range INT);
CREATE TABLE raw_calls (
    process INT, start INT, duration INT, site INT, range INT, correlation INT, role INT, stream INT
);

-- Where device work ran, and what a kernel was launched as.
CREATE TABLE raw_lanes (id INTEGER PRIMARY KEY, process INT, ordinal INT, context INT, stream INT);
CREATE TABLE raw_functions (id INTEGER PRIMARY KEY, mangled INT, name INT, short_name INT);
CREATE TABLE raw_shapes (
    id INTEGER PRIMARY KEY, function INT, grid_x INT, grid_y INT, grid_z INT, block_x INT,
    block_y INT, block_z INT, registers INT, shared_bytes INT
);

CREATE TABLE raw_kernels (
    start INT, duration INT, lane INT, correlation INT, graph INT, node INT, shape INT
);
CREATE TABLE raw_memcpys (
    start INT, duration INT, lane INT, correlation INT, graph INT, node INT, bytes INT, kind INT,
    src_memory INT, dst_memory INT, src_ordinal INT, dst_ordinal INT
);
CREATE TABLE raw_memsets (
    start INT, duration INT, lane INT, correlation INT, graph INT, node INT, bytes INT, value INT
);
CREATE TABLE raw_allocations (
    start INT, duration INT, lane INT, correlation INT, graph INT, node INT, bytes INT,
    operation INT, memory INT, address INT
);
CREATE TABLE raw_graphs (start INT, duration INT, lane INT, correlation INT, graph INT, node INT);

CREATE TABLE raw_losses (process INT, kind TEXT, reason TEXT, count INT, start INT, stop INT);
CREATE TABLE raw_diagnostics (process INT, time INT, severity TEXT, message TEXT);

-- Totals, which each commit brings up to date with the rows above.
CREATE TABLE raw_kernel_totals (
    process INT, ordinal INT, function INT, count INT, total INT, least INT, most INT,
    PRIMARY KEY (process, ordinal, function)
) WITHOUT ROWID;
-- The name 0 is for ranges that have none, -1 for work outside all ranges, and -2 for work whose
-- range is not known.
CREATE TABLE raw_range_totals (
    name INTEGER PRIMARY KEY, count INT, host INT, gpu_own INT, gpu INT
);
-- Work that came before its launch (by its id) or its range (by -1 - id).
CREATE TABLE raw_unmatched (id INTEGER PRIMARY KEY, duration INT);
-- `busy` is NULL if it is not known. The device -1 is for work on one that was never named.
CREATE TABLE raw_busy (device INTEGER PRIMARY KEY, busy INT, start INT, stop INT);
