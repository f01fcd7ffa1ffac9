-- The events within the filters, for exports. They keep the store's ids and times, so that they are
-- small to sort. Ranges that are still open last until the end of the session.

CREATE TEMP VIEW scoped_ranges AS
SELECT id, (id >> 40) + 1 AS process, tid, start, duration IS NULL AS open,
    coalesce(duration,
        max((SELECT coalesce(duration, stored_until) FROM raw_session) - start, 0), 0) AS duration,
    name, domain, category, color, payload
FROM raw_ranges r
WHERE in_scope((id >> 40) + 1, NULL, start, coalesce(start + r.duration, 1 << 62))
    AND ((SELECT range FROM scope) IS NULL OR id IN scope_ranges);

CREATE TEMP VIEW scoped_calls AS
SELECT c.process, site.tid, c.start, c.duration, site.name, c.correlation, c.role, c.stream,
    site.result, c.site
FROM (SELECT (id >> 40) + 1 AS process, start, duration, site, range,
          id & 0xffffffffff AS correlation, 1 AS role, NULL AS stream FROM raw_launches
      UNION ALL
      SELECT process, start, duration, site, range, correlation, role, stream FROM raw_calls) c
LEFT JOIN raw_sites site ON site.id = c.site
WHERE in_scope(c.process, NULL, c.start, NULL)
    AND ((SELECT range FROM scope) IS NULL OR ((c.process - 1) << 40) + c.range IN scope_ranges);

-- `kind` is an enum work_kind. `detail` is a kernel's shape, a copy's direction or a memset's value.
CREATE TEMP VIEW scoped_work AS
SELECT w.*, lane.process, d.device, lane.context, lane.stream, launch.start AS launched, launch.site,
    ((lane.process - 1) << 40) + launch.range AS range
FROM (SELECT 0 AS kind, start, duration, lane, correlation, graph, node, shape AS detail,
          NULL AS bytes, NULL AS src_memory, NULL AS dst_memory FROM raw_kernels
      UNION ALL
      SELECT 1, start, duration, lane, correlation, graph, node, kind, bytes, src_memory, dst_memory
      FROM raw_memcpys
      UNION ALL
      SELECT 2, start, duration, lane, correlation, graph, node, value, bytes, NULL, NULL
      FROM raw_memsets
      UNION ALL
      SELECT 3, start, duration, lane, correlation, graph, node, NULL, NULL, NULL, NULL
      FROM raw_graphs) w
LEFT JOIN raw_lanes lane ON lane.id = w.lane
LEFT JOIN raw_devices d ON d.process = lane.process AND d.ordinal = lane.ordinal
LEFT JOIN raw_launches launch ON launch.id = ((lane.process - 1) << 40) + w.correlation
WHERE in_scope(lane.process, coalesce(d.device, -1), w.start, NULL)
    AND ((SELECT range FROM scope) IS NULL
        OR ((lane.process - 1) << 40) + launch.range IN scope_ranges);

-- Other tools know a process by its PID. One that an earlier host has too is given a number above all
-- of Linux's.
CREATE TEMP VIEW all_shown_processes AS
SELECT process_id,
    /*merged iif(host = first_value(host) OVER (PARTITION BY pid ORDER BY process_id), 0,
        (1 << 22) + process_id - pid) + */pid AS pid,
    /*merged host || coalesce(' rank ' || rank, '') || ': ' || */command AS command
FROM main.processes;
CREATE TEMP VIEW shown_processes AS
SELECT * FROM all_shown_processes WHERE in_scope(process_id, NULL, NULL, NULL);

-- The device samples within the filters, a value to a row, for exports.
CREATE TEMP VIEW sample_values AS
SELECT device/*merged _id*/ AS device, source,
    start_ns - (SELECT epoch_ns FROM raw_session) AS start, duration_ns AS duration,
    column1 AS metric, column2 AS name, CASE column1
        WHEN 0 THEN busy_percent WHEN 1 THEN sm_percent WHEN 2 THEN tensor_percent
        WHEN 3 THEN dram_percent WHEN 4 THEN pcie_rx_bytes_per_s WHEN 5 THEN pcie_tx_bytes_per_s
        WHEN 6 THEN nvlink_rx_bytes_per_s WHEN 7 THEN nvlink_tx_bytes_per_s WHEN 8 THEN memory_bytes
        WHEN 9 THEN watts WHEN 10 THEN sm_mhz WHEN 11 THEN celsius ELSE throttle != 'none'
    END AS value
FROM device_samples CROSS JOIN (VALUES
    (0, 'busy, %'), (1, 'SMs active, %'), (2, 'tensor cores active, %'), (3, 'DRAM bandwidth, %'),
    (4, 'PCIe received, bytes/s'), (5, 'PCIe sent, bytes/s'), (6, 'NVLink received, bytes/s'),
    (7, 'NVLink sent, bytes/s'), (8, 'memory in use, bytes'), (9, 'power, W'), (10, 'SM clock, MHz'),
    (11, 'temperature, C'), (12, 'throttled'))
WHERE value IS NOT NULL;

-- `rank` is an enum frame_rank. With --source, only the files that it matches are the user's.
CREATE TEMP VIEW ranked_frames AS
SELECT stack_id, depth, kind, function, file, line, module, address,
    CASE WHEN source IS NULL THEN rank WHEN line AND source_matches(source, file) THEN 0 ELSE 3 END AS rank
FROM (SELECT *, frame_rank(function, file, line, module,
          lag(function) OVER (PARTITION BY stack_id ORDER BY depth)) AS rank FROM stacks), scope;

-- The work by its range and its call stack. Where stacks were sampled, the work that has one stands
-- for all of its shape, so each kernel's total is still exact.
CREATE TEMP VIEW stacked_work AS
WITH groups AS MATERIALIZED (
    SELECT range, stack, process, kind, iif(kind < 2, detail, 0) AS detail, count(*) AS count,
        sum(duration) AS total
    FROM scoped_work LEFT JOIN raw_site_stacks USING (site) GROUP BY 1, 2, 3, 4, 5
), scales AS MATERIALIZED (
    SELECT process, kind, detail, total(count) / total(iif(stack, count, 0)) AS of_count,
        coalesce(total(total) / total(iif(stack, total, 0)), 1) AS of_total
    FROM raw_stacking CROSS JOIN groups USING (process) WHERE one_in > 1
    GROUP BY 1, 2, 3 HAVING count(stack)
)
SELECT range, stack, kind, iif(kind = 0, s.function, NULL) AS function,
    iif(kind = 1, detail, NULL) AS direction, count * coalesce(of_count, 1) AS count,
    total * coalesce(of_total, 1) AS total, iif(of_count, count, NULL) AS sampled
FROM groups LEFT JOIN scales USING (process, kind, detail)
LEFT JOIN raw_shapes s ON kind = 0 AND s.id = detail
WHERE stack IS NOT NULL OR of_count IS NULL;
