-- The readable face of a store, documented in docs/sql.md. Columns may be added; none may change.
-- Stock SQLite reads these with no extension. Every join is a LEFT JOIN on a key, so that SQLite
-- can leave out those that a query does not use.

CREATE VIEW session AS
SELECT id, host, state, epoch_ns AS start_ns, epoch_ns + duration AS end_ns,
    duration AS duration_ns, uid, release
FROM raw_session;

CREATE VIEW processes AS
SELECT p.id AS process_id, p.pid, command.text AS command, e.exit_code, e.signal, job.text AS job,
    p.rank, pod.text AS pod, container.text AS container, p.inner_pid,
    (SELECT epoch_ns FROM raw_session) + p.start AS start_ns,
    (SELECT epoch_ns FROM raw_session) + e.time AS end_ns, e.time - p.start AS duration_ns
FROM raw_processes p
LEFT JOIN raw_process_ends e ON e.process = p.id
LEFT JOIN raw_strings command ON command.id = p.command
LEFT JOIN raw_strings job ON job.id = p.job
LEFT JOIN raw_strings pod ON pod.id = p.pod
LEFT JOIN raw_strings container ON container.id = p.container;

CREATE VIEW devices AS
SELECT DISTINCT d.device, uuid.text AS uuid, name.text AS name, d.multiprocessors
FROM raw_devices d
LEFT JOIN raw_strings uuid ON uuid.id = d.uuid
LEFT JOIN raw_strings name ON name.id = d.name;

-- With max(), the other columns come from the row that has it: a given name before the system's.
CREATE VIEW threads AS
SELECT l.process AS process_id, p.pid, l.key AS tid, name.text AS name
FROM (SELECT process, key, name, max(subject) FROM raw_labels WHERE subject < 2
      GROUP BY process, key) l
LEFT JOIN raw_processes p ON p.id = l.process
LEFT JOIN raw_strings name ON name.id = l.name;

CREATE VIEW streams AS
SELECT DISTINCT lane.process AS process_id, p.pid, d.device, lane.context, lane.stream,
    name.text AS name
FROM raw_lanes lane
LEFT JOIN raw_processes p ON p.id = lane.process
LEFT JOIN raw_devices d ON d.process = lane.process AND d.ordinal = lane.ordinal
LEFT JOIN raw_labels l ON l.process = lane.process AND l.subject = 2 AND l.key = lane.stream
LEFT JOIN raw_strings name ON name.id = l.name
WHERE lane.stream IS NOT NULL;

CREATE VIEW ranges AS
SELECT r.id, CAST((r.id >> 40 << 40) + r.parent AS INT) AS parent_id, r.depth, name.text AS name,
    domain.text AS domain, (SELECT epoch_ns FROM raw_session) + r.start AS start_ns,
    (SELECT epoch_ns FROM raw_session) + r.start + r.duration AS end_ns, r.duration AS duration_ns,
    p.pid, (r.id >> 40) + 1 AS process_id, r.tid, r.category, category.text AS category_name,
    r.color, r.payload, r.end_payload
FROM raw_ranges r
LEFT JOIN raw_processes p ON p.id = (r.id >> 40) + 1
LEFT JOIN raw_strings name ON name.id = r.name
LEFT JOIN raw_strings domain ON domain.id = r.domain
LEFT JOIN raw_strings category ON category.id = r.category_name;

CREATE VIEW marks AS
SELECT (SELECT epoch_ns FROM raw_session) + m.time AS time_ns, name.text AS name,
    domain.text AS domain, p.pid, m.process AS process_id, m.tid, m.category,
    category.text AS category_name, m.color, m.payload
FROM raw_marks m
LEFT JOIN raw_processes p ON p.id = m.process
LEFT JOIN raw_strings name ON name.id = m.name
LEFT JOIN raw_strings domain ON domain.id = m.domain
LEFT JOIN raw_strings category ON category.id = m.category_name;

CREATE VIEW counters AS
SELECT (SELECT epoch_ns FROM raw_session) + c.time AS time_ns, name.text AS name, c.value, p.pid,
    c.process AS process_id, c.tid
FROM raw_counters c
LEFT JOIN raw_processes p ON p.id = c.process
LEFT JOIN raw_strings name ON name.id = c.name;

CREATE VIEW cpu_use AS
SELECT (SELECT epoch_ns FROM raw_session) + c.start AS start_ns,
    (SELECT epoch_ns FROM raw_session) + c.start + c.duration AS end_ns, c.duration AS duration_ns,
    p.pid, c.process AS process_id, c.tid, c.running AS running_ns, c.runnable AS runnable_ns,
    c.throttled AS throttled_ns
FROM raw_cpu c
LEFT JOIN raw_processes p ON p.id = c.process;

CREATE VIEW api_calls AS
SELECT name.text AS name, (SELECT epoch_ns FROM raw_session) + c.start AS start_ns,
    (SELECT epoch_ns FROM raw_session) + c.start + c.duration AS end_ns, c.duration AS duration_ns,
    p.pid, c.process AS process_id, site.tid, c.correlation AS correlation_id,
    CAST(((c.process - 1) << 40) + c.range AS INT) AS range_id, range_name.text AS range_name,
    CASE site.attribution WHEN 1 THEN 'thread' WHEN 2 THEN 'main_thread' WHEN 3 THEN 'range_lost'
        ELSE 'none' END AS attribution,
    site.result
FROM (SELECT CAST((id >> 40) + 1 AS INT) AS process, start, duration, site, range,
          CAST(id & 0xffffffffff AS INT) AS correlation FROM raw_launches
      UNION ALL
      SELECT process, start, duration, site, range, correlation
      FROM raw_calls) c
LEFT JOIN raw_processes p ON p.id = c.process
LEFT JOIN raw_sites site ON site.id = c.site
LEFT JOIN raw_strings name ON name.id = site.name
LEFT JOIN raw_ranges r ON r.id = ((c.process - 1) << 40) + c.range
LEFT JOIN raw_strings range_name ON range_name.id = r.name;

CREATE VIEW syncs AS
SELECT CASE c.role WHEN 2 THEN 'context' WHEN 3 THEN 'stream' WHEN 4 THEN 'event'
        ELSE 'stream_wait_event' END AS kind,
    name.text AS name, (SELECT epoch_ns FROM raw_session) + c.start AS start_ns,
    (SELECT epoch_ns FROM raw_session) + c.start + c.duration AS end_ns, c.duration AS duration_ns,
    p.pid, c.process AS process_id, site.tid, c.stream, c.correlation AS correlation_id,
    CAST(((c.process - 1) << 40) + c.range AS INT) AS range_id, range_name.text AS range_name
FROM raw_calls c
LEFT JOIN raw_processes p ON p.id = c.process
LEFT JOIN raw_sites site ON site.id = c.site
LEFT JOIN raw_strings name ON name.id = site.name
LEFT JOIN raw_ranges r ON r.id = ((c.process - 1) << 40) + c.range
LEFT JOIN raw_strings range_name ON range_name.id = r.name
WHERE c.role BETWEEN 2 AND 5;

-- The five kinds of device record share most columns and joins. SQL has no way to say so once, so
-- the daemon puts work_columns.sql and work_joins.sql in place of the names in braces.

CREATE VIEW kernels AS
SELECT name.text AS name, short_name.text AS short_name,
    {work_columns},
    s.grid_x, s.grid_y, s.grid_z, s.block_x, s.block_y, s.block_z, s.registers, s.shared_bytes,
    mangled.text AS mangled_name
FROM raw_kernels w
{work_joins}
LEFT JOIN raw_shapes s ON s.id = w.shape
LEFT JOIN raw_functions f ON f.id = s.function
LEFT JOIN raw_strings name ON name.id = f.name
LEFT JOIN raw_strings short_name ON short_name.id = f.short_name
LEFT JOIN raw_strings mangled ON mangled.id = f.mangled;

-- `pinned` is about the host's side of a copy.
CREATE VIEW memcpys AS
SELECT CASE w.kind WHEN 1 THEN 'HtoD' WHEN 2 THEN 'DtoH' WHEN 3 THEN 'HtoA' WHEN 4 THEN 'AtoH'
        WHEN 5 THEN 'AtoA' WHEN 6 THEN 'AtoD' WHEN 7 THEN 'DtoA' WHEN 8 THEN 'DtoD'
        WHEN 9 THEN 'HtoH' WHEN 10 THEN 'PtoP' END AS kind,
    w.bytes,
    CASE WHEN 1 IN (w.src_memory, w.dst_memory) THEN 0
        WHEN 2 IN (w.src_memory, w.dst_memory) THEN 1 END AS pinned,
    src.device AS src_device, dst.device AS dst_device,
    {work_columns}
FROM raw_memcpys w
{work_joins}
LEFT JOIN raw_devices src ON src.process = lane.process AND src.ordinal = w.src_ordinal
LEFT JOIN raw_devices dst ON dst.process = lane.process AND dst.ordinal = w.dst_ordinal;

CREATE VIEW memsets AS
SELECT w.bytes, w.value,
    {work_columns}
FROM raw_memsets w
{work_joins};

CREATE VIEW allocations AS
SELECT CASE w.operation WHEN 1 THEN 'allocate' WHEN 2 THEN 'free' END AS operation,
    CASE w.memory WHEN 1 THEN 'pageable' WHEN 2 THEN 'pinned' WHEN 3 THEN 'device'
        WHEN 4 THEN 'array' WHEN 5 THEN 'managed' WHEN 6 THEN 'device_static'
        WHEN 7 THEN 'managed_static' END AS memory,
    w.bytes, w.address, (SELECT epoch_ns FROM raw_session) + w.start AS time_ns,
    {work_columns}
FROM raw_allocations w
{work_joins};

CREATE VIEW graphs AS
SELECT {work_columns}
FROM raw_graphs w
{work_joins};

CREATE VIEW gpu_work AS
SELECT 'kernel' AS kind, short_name AS name, start_ns, end_ns, duration_ns, pid, process_id, device,
    stream, correlation_id, launch_ns, range_id, range_name, attribution, graph_id
FROM kernels
UNION ALL
SELECT 'memcpy', 'memcpy ' || coalesce(kind, '?'), start_ns, end_ns, duration_ns, pid, process_id,
    device, stream, correlation_id, launch_ns, range_id, range_name, attribution, graph_id
FROM memcpys
UNION ALL
SELECT 'memset', 'memset', start_ns, end_ns, duration_ns, pid, process_id, device, stream,
    correlation_id, launch_ns, range_id, range_name, attribution, graph_id
FROM memsets
UNION ALL
SELECT 'graph', 'graph', start_ns, end_ns, duration_ns, pid, process_id, device, stream,
    correlation_id, launch_ns, range_id, range_name, attribution, graph_id
FROM graphs;

CREATE VIEW kernel_totals AS
SELECT name.text AS name, short_name.text AS short_name, p.pid, t.process AS process_id, d.device,
    sum(t.count) AS count, sum(t.total) AS total_ns, min(t.least) AS min_ns, max(t.most) AS max_ns
FROM raw_kernel_totals t
LEFT JOIN raw_processes p ON p.id = t.process
LEFT JOIN raw_devices d ON d.process = t.process AND d.ordinal = t.ordinal
LEFT JOIN raw_functions f ON f.id = t.function
LEFT JOIN raw_strings name ON name.id = f.name
LEFT JOIN raw_strings short_name ON short_name.id = f.short_name
GROUP BY t.process, d.device, name.text;

CREATE VIEW range_totals AS
SELECT name.text AS name, sum(t.count) AS count, nullif(sum(t.host), 0) AS host_ns,
    sum(t.gpu) AS gpu_ns, sum(t.gpu_own) AS gpu_own_ns
FROM raw_range_totals t
LEFT JOIN raw_strings name ON name.id = t.name
WHERE t.name >= 0 GROUP BY name.text;

CREATE VIEW device_totals AS
SELECT nullif(device, -1) AS device,
    CASE WHEN NOT EXISTS (SELECT 1 FROM raw_busy WHERE device = -1) THEN busy END AS busy_ns,
    (SELECT epoch_ns FROM raw_session) + start AS start_ns,
    (SELECT epoch_ns FROM raw_session) + stop AS end_ns, stop - start AS duration_ns
FROM raw_busy;

CREATE VIEW losses AS
SELECT p.pid, l.process AS process_id, l.kind, l.reason, l.count,
    (SELECT epoch_ns FROM raw_session) + l.start AS start_ns,
    (SELECT epoch_ns + coalesce(l.stop, max(duration, l.start)) FROM raw_session) AS end_ns,
    (SELECT coalesce(l.stop, max(duration, l.start)) FROM raw_session) - l.start AS duration_ns
FROM raw_losses l
LEFT JOIN raw_processes p ON p.id = l.process;

CREATE VIEW diagnostics AS
SELECT (SELECT epoch_ns FROM raw_session) + d.time AS time_ns, p.pid, d.process AS process_id,
    d.severity, d.message
FROM raw_diagnostics d
LEFT JOIN raw_processes p ON p.id = d.process;
