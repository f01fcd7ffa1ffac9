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
    site.result
FROM (SELECT (id >> 40) + 1 AS process, start, duration, site, range,
          id & 0xffffffffff AS correlation, 1 AS role, NULL AS stream FROM raw_launches
      UNION ALL
      SELECT process, start, duration, site, range, correlation, role, stream FROM raw_calls) c
LEFT JOIN raw_sites site ON site.id = c.site
WHERE in_scope(c.process, NULL, c.start, NULL)
    AND ((SELECT range FROM scope) IS NULL OR ((c.process - 1) << 40) + c.range IN scope_ranges);

-- `kind` is an enum work_kind. `detail` is a kernel's shape, a copy's direction or a memset's value.
CREATE TEMP VIEW scoped_work AS
SELECT w.*, lane.process, d.device, lane.context, lane.stream, launch.start AS launched,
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
