-- Fills an empty store with what the flight recorder `old` has from :since to :until, as if a session
-- had run for just that time. All from before :delivered is in `old`.
BEGIN;

INSERT INTO raw_sites SELECT * FROM old.raw_sites;

INSERT INTO raw_processes
SELECT id, pid, inner_pid, command, job, rank, pod, container, max(start - :since, 0)
FROM old.raw_processes
WHERE start <= :until AND id NOT IN (SELECT process FROM old.raw_traced WHERE stop < :since);
CREATE TEMP VIEW kept AS SELECT id FROM main.raw_processes;
INSERT INTO raw_process_ends SELECT process, time - :since, exit_code, signal
FROM old.raw_process_ends WHERE process IN kept AND time <= :until;
INSERT INTO raw_traced
SELECT process, max(start, :since) - :since, min(coalesce(stop, :until), :until) - :since
FROM old.raw_traced WHERE process IN kept;
INSERT INTO raw_labels SELECT * FROM old.raw_labels WHERE process IN kept;
INSERT INTO raw_devices SELECT * FROM old.raw_devices WHERE process IN kept;
INSERT INTO raw_lanes SELECT * FROM old.raw_lanes WHERE process IN kept;

INSERT INTO raw_launches SELECT id, start - :since, duration, site, range FROM old.raw_launches
WHERE start BETWEEN :since AND :until;
INSERT INTO raw_calls SELECT process, start - :since, duration, site, range, correlation, role, stream
FROM old.raw_calls WHERE start + duration >= :since AND start <= :until;

-- As at a stop, work that was launched in time is kept even if it ran later.
INSERT INTO raw_kernels SELECT start - :since, duration, lane, correlation, graph, node, shape
FROM old.raw_kernels w WHERE start + duration >= :since AND (start <= :until OR
    (SELECT ((process - 1) << 40) + correlation FROM raw_lanes WHERE id = lane) IN
    (SELECT id FROM raw_launches));
INSERT INTO raw_memcpys SELECT start - :since, duration, lane, correlation, graph, node, bytes, kind,
    src_memory, dst_memory, src_ordinal, dst_ordinal
FROM old.raw_memcpys w WHERE start + duration >= :since AND (start <= :until OR
    (SELECT ((process - 1) << 40) + correlation FROM raw_lanes WHERE id = lane) IN
    (SELECT id FROM raw_launches));
INSERT INTO raw_memsets SELECT start - :since, duration, lane, correlation, graph, node, bytes, value
FROM old.raw_memsets w WHERE start + duration >= :since AND (start <= :until OR
    (SELECT ((process - 1) << 40) + correlation FROM raw_lanes WHERE id = lane) IN
    (SELECT id FROM raw_launches));
INSERT INTO raw_graphs SELECT start - :since, duration, lane, correlation, graph, node
FROM old.raw_graphs w WHERE start + duration >= :since AND (start <= :until OR
    (SELECT ((process - 1) << 40) + correlation FROM raw_lanes WHERE id = lane) IN
    (SELECT id FROM raw_launches));
INSERT INTO raw_allocations
SELECT start - :since, duration, lane, correlation, graph, node, bytes, operation, memory, address
FROM old.raw_allocations WHERE start BETWEEN :since AND :until;

CREATE TEMP VIEW work AS
SELECT ((process - 1) << 40) + correlation AS launch, ordinal, process, start, duration
FROM (SELECT lane, correlation, start, duration FROM main.raw_kernels
      UNION ALL SELECT lane, correlation, start, duration FROM main.raw_memcpys
      UNION ALL SELECT lane, correlation, start, duration FROM main.raw_memsets
      UNION ALL SELECT lane, correlation, start, duration FROM main.raw_graphs)
LEFT JOIN main.raw_lanes ON id = lane;

-- Earlier launches: those that are stuck, and those whose work is here.
CREATE TEMP TABLE earlier (id INTEGER PRIMARY KEY);
INSERT INTO earlier SELECT ((process_id - 1) << 40) + correlation_id FROM old.unfinished
WHERE launch_ns < (SELECT epoch_ns FROM old.raw_session) + :since AND process_id IN kept
ON CONFLICT DO NOTHING;
INSERT INTO earlier SELECT launch FROM work WHERE launch NOT IN (SELECT id FROM main.raw_launches)
    AND launch IS NOT NULL
ON CONFLICT DO NOTHING;
INSERT INTO raw_launches SELECT id, start - :since, duration, site, range FROM old.raw_launches
WHERE id IN earlier;
INSERT INTO raw_targets SELECT * FROM old.raw_targets WHERE id IN (SELECT id FROM main.raw_launches);
INSERT INTO raw_unfinished SELECT * FROM old.raw_unfinished
WHERE launch IN (SELECT id FROM main.raw_launches);

WITH RECURSIVE held(id) AS (
    SELECT (id >> 40 << 40) + range FROM main.raw_launches WHERE id IN earlier AND range IS NOT NULL
    UNION
    SELECT (id >> 40 << 40) + parent FROM held JOIN old.raw_ranges USING (id) WHERE parent IS NOT NULL
)
INSERT INTO raw_ranges
SELECT id, start - :since, iif(start + duration <= :until, duration, NULL),
    iif(start + duration <= :until, end_payload, NULL), parent, depth, tid, name, domain, category,
    category_name, color, payload
FROM old.raw_ranges
WHERE start <= :until AND (id >> 40) + 1 IN kept AND (coalesce(start + duration >= :since, 1) OR id IN held);

INSERT INTO raw_marks SELECT process, time - :since, tid, name, domain, category, category_name, color, payload
FROM old.raw_marks WHERE time BETWEEN :since AND :until;
INSERT INTO raw_counters SELECT process, time - :since, tid, name, value
FROM old.raw_counters WHERE time BETWEEN :since AND :until;
INSERT INTO raw_clocks SELECT process, time - :since, cupti_ns
FROM old.raw_clocks WHERE time BETWEEN :since AND :until;
INSERT INTO raw_cpu SELECT process, tid, start - :since, duration, running, runnable, throttled
FROM old.raw_cpu WHERE start BETWEEN :since AND :until;
INSERT INTO raw_activity
SELECT device, source, start - :since, duration, busy, sm, tensor, dram, pcie_rx, pcie_tx, nvlink_rx, nvlink_tx
FROM old.raw_activity WHERE start BETWEEN :since AND :until;
INSERT INTO raw_gauges
SELECT device, time - :since, busy, memory, total, milliwatts, sm_mhz, memory_mhz, celsius, throttle
FROM old.raw_gauges WHERE time BETWEEN :since AND :until;
INSERT INTO raw_gpu_memory SELECT device, time - :since, process, bytes
FROM old.raw_gpu_memory WHERE time BETWEEN :since AND :until;
INSERT INTO raw_xids SELECT device, time - :since, xid
FROM old.raw_xids WHERE time BETWEEN :since AND :until;

-- A count has the time at which the daemon heard of it, and for stuck work of when that was given up on.
-- Both may be after :until.
INSERT INTO raw_losses
SELECT process, kind, reason, count, min(max(start, :since), :until) - :since, min(stop, :until) - :since
FROM old.raw_losses
WHERE coalesce(stop > :since, 1) AND (process IS NULL OR process IN kept)
    AND (coalesce(start <= :until, 1)
         OR iif(reason = 'unfinished', process IN (SELECT (launch >> 40) + 1 FROM main.raw_unfinished),
                count IS NOT NULL AND start <= :until + 7000000000));
INSERT INTO raw_losses
SELECT NULL, 'device_record', 'unresponsive', NULL, max(:delivered - :since, 0), :until - :since
WHERE :delivered < :until;
-- What was said of a process at its start still holds.
INSERT INTO raw_diagnostics SELECT process, max(time - :since, 0), severity, message
FROM old.raw_diagnostics WHERE time <= :until AND (process IN kept OR time >= :since);
INSERT INTO raw_diagnostics SELECT NULL, :until - :since, 'info', 'this is a snapshot: ' || :reason
WHERE :reason != '';

-- Only what is used: the recorder has every name since its start.
INSERT INTO raw_shapes SELECT * FROM old.raw_shapes WHERE id IN (SELECT shape FROM main.raw_kernels);
INSERT INTO raw_functions SELECT * FROM old.raw_functions WHERE id IN (
    SELECT function FROM main.raw_shapes UNION ALL SELECT function FROM main.raw_targets
    UNION ALL SELECT function FROM main.raw_unfinished);
INSERT INTO raw_strings SELECT * FROM old.raw_strings WHERE id IN (
    WITH used(a, b, c) AS (
        SELECT mangled, name, short_name FROM main.raw_functions
        UNION SELECT name, domain, category_name FROM main.raw_ranges
        UNION SELECT name, domain, category_name FROM main.raw_marks
        UNION SELECT command, job, NULL FROM main.raw_processes
        UNION SELECT pod, container, NULL FROM main.raw_processes
        UNION SELECT uuid, name, NULL FROM main.raw_devices
        UNION SELECT name, NULL, NULL FROM main.raw_labels
        UNION SELECT name, NULL, NULL FROM main.raw_counters
        UNION SELECT name, NULL, NULL FROM main.raw_sites
        UNION SELECT throttle, NULL, NULL FROM main.raw_gauges
    )
    SELECT a FROM used UNION ALL SELECT b FROM used UNION ALL SELECT c FROM used);

INSERT INTO raw_kernel_totals
SELECT process, coalesce(ordinal, 255), coalesce(function, 0), 1, duration, duration, duration
FROM main.raw_kernels JOIN main.raw_lanes l ON l.id = lane JOIN main.raw_shapes s ON s.id = shape WHERE 1
ON CONFLICT DO UPDATE SET count = count + 1, total = total + excluded.total,
    least = min(least, excluded.least), most = max(most, excluded.most);

-- By the range's id, or else -1 or -2, which mean what they do in raw_range_totals.
CREATE TEMP TABLE own (id INTEGER PRIMARY KEY, gpu INT);
INSERT INTO own
SELECT coalesce(r.id, iif(l.range IS NULL AND attribution = 0, -1, -2)), w.duration
FROM work w LEFT JOIN main.raw_launches l ON l.id = launch LEFT JOIN main.raw_sites s ON s.id = site
LEFT JOIN main.raw_ranges r ON r.id = (launch >> 40 << 40) + l.range WHERE 1
ON CONFLICT DO UPDATE SET gpu = gpu + excluded.gpu;
INSERT INTO raw_range_totals SELECT id, 0, 0, gpu, gpu FROM own WHERE id < 0;
INSERT INTO raw_range_totals
SELECT coalesce(name, 0), 1, coalesce(duration, 0), coalesce(gpu, 0), 0
FROM main.raw_ranges LEFT JOIN own USING (id) WHERE 1
ON CONFLICT DO UPDATE SET count = count + 1, host = host + excluded.host,
    gpu_own = gpu_own + excluded.gpu_own;
WITH RECURSIVE above(leaf, gpu, id, name, parent) AS (
    SELECT id, gpu, id, name, parent FROM own JOIN main.raw_ranges USING (id)
    UNION
    SELECT leaf, gpu, r.id, r.name, r.parent
    FROM above JOIN main.raw_ranges r ON r.id = (leaf >> 40 << 40) + above.parent
)
INSERT INTO raw_range_totals
SELECT coalesce(name, 0), 0, 0, 0, gpu FROM (SELECT DISTINCT leaf, gpu, name FROM above) WHERE 1
ON CONFLICT DO UPDATE SET gpu = gpu + excluded.gpu;

-- Readers find the busy time by a scan.
INSERT INTO raw_busy
SELECT coalesce(device, -1), NULL, start, start + duration
FROM work LEFT JOIN main.raw_devices USING (process, ordinal) WHERE 1
ON CONFLICT DO UPDATE SET start = min(start, excluded.start), stop = max(stop, excluded.stop);

UPDATE main.raw_session SET stored_until = :until - :since, sound_until = :until - :since;
COMMIT;
DROP VIEW kept;
DROP VIEW work;
DETACH old;
