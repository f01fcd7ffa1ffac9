-- Adds the rows of the store `src`. Its times move by :shift, and each kind of id by the parameter of
-- that name. A statement that names a table which `src` lacks is left out.

INSERT OR IGNORE INTO raw_hosts SELECT NULL, name FROM src_hosts;
INSERT INTO hosts SELECT s.id, h.id FROM src_hosts s JOIN raw_hosts h USING (name);
INSERT OR IGNORE INTO raw_owners SELECT -new, new FROM hosts;
INSERT INTO raw_owners SELECT process + :processes, new FROM src_owners JOIN hosts ON old = host;
INSERT INTO raw_range_hosts SELECT name + :strings, new FROM src_range_hosts JOIN hosts ON old = host;
INSERT INTO raw_parts
SELECT new, session, uid, state, start + :shift, duration, release, fleet, clock_offset, clock_error
FROM src_parts JOIN hosts ON old = host;

INSERT INTO raw_strings SELECT id + :strings, text FROM src.raw_strings;
INSERT INTO raw_processes
SELECT id + :processes, pid, inner_pid, command + :strings, job + :strings, rank, pod + :strings,
    container + :strings, start + :shift
FROM src.raw_processes;
INSERT INTO raw_process_ends SELECT process + :processes, time + :shift, exit_code, signal
FROM src.raw_process_ends;
INSERT INTO raw_traced SELECT process + :processes, start + :shift, stop + :shift FROM src.raw_traced;
INSERT INTO raw_labels SELECT process + :processes, subject, key, name + :strings FROM src.raw_labels;
INSERT INTO raw_devices
SELECT process + :processes, ordinal, (new << 8) + (device & 255), uuid + :strings, name + :strings,
    multiprocessors
FROM src.raw_devices LEFT JOIN hosts ON old = device >> 8;
INSERT INTO raw_clocks SELECT process + :processes, time + :shift, cupti_ns FROM src.raw_clocks;

INSERT INTO raw_ranges
SELECT id + (:processes << 40), start + :shift, duration, end_payload, parent, depth, tid,
    name + :strings, domain + :strings, category, category_name + :strings, color, payload
FROM src.raw_ranges;
INSERT INTO raw_marks
SELECT process + :processes, time + :shift, tid, name + :strings, domain + :strings, category,
    category_name + :strings, color, payload
FROM src.raw_marks;
INSERT INTO raw_counters SELECT process + :processes, time + :shift, tid, name + :strings, value
FROM src.raw_counters;
INSERT INTO raw_cpu
SELECT process + :processes, tid, start + :shift, duration, running, runnable, throttled FROM src.raw_cpu;

INSERT INTO raw_sites SELECT id + :sites, tid, name + :strings, result, attribution FROM src.raw_sites;
INSERT INTO raw_launches SELECT id + (:processes << 40), start + :shift, duration, site + :sites, range
FROM src.raw_launches;
INSERT INTO raw_calls
SELECT process + :processes, start + :shift, duration, site + :sites, range, correlation, role, stream
FROM src.raw_calls;

INSERT INTO raw_stacking SELECT process + :processes, one_in FROM src.raw_stacking;
INSERT INTO raw_site_stacks SELECT site + :sites, stack + (:processes << 40) FROM src.raw_site_stacks;
INSERT INTO raw_frames SELECT stack + (:processes << 40), depth, place, borrowed FROM src.raw_frames;
INSERT INTO raw_places SELECT id + (:processes << 40), kind, module + :strings, address FROM src.raw_places;
INSERT INTO raw_place_lines
SELECT place + (:processes << 40), level, function + :strings, file + :strings, line FROM src.raw_place_lines;

INSERT INTO raw_lanes SELECT id + :lanes, process + :processes, ordinal, context, stream
FROM src.raw_lanes;
INSERT INTO raw_functions
SELECT id + :functions, mangled + :strings, name + :strings, short_name + :strings FROM src.raw_functions;
INSERT INTO raw_shapes
SELECT id + :shapes, function + :functions, grid_x, grid_y, grid_z, block_x, block_y, block_z, registers,
    shared_bytes
FROM src.raw_shapes;

INSERT INTO raw_kernels
SELECT start + :shift, duration, lane + :lanes, correlation, graph, node, shape + :shapes
FROM src.raw_kernels;
INSERT INTO raw_memcpys
SELECT start + :shift, duration, lane + :lanes, correlation, graph, node, bytes, kind, src_memory,
    dst_memory, src_ordinal, dst_ordinal
FROM src.raw_memcpys;
INSERT INTO raw_memsets SELECT start + :shift, duration, lane + :lanes, correlation, graph, node, bytes, value
FROM src.raw_memsets;
INSERT INTO raw_allocations
SELECT start + :shift, duration, lane + :lanes, correlation, graph, node, bytes, operation, memory, address
FROM src.raw_allocations;
INSERT INTO raw_graphs SELECT start + :shift, duration, lane + :lanes, correlation, graph, node
FROM src.raw_graphs;
INSERT INTO raw_targets SELECT id + (:processes << 40), function + :functions, stream FROM src.raw_targets;
INSERT INTO raw_unfinished SELECT launch + (:processes << 40), lane + :lanes, type, function + :functions
FROM src.raw_unfinished;

INSERT INTO raw_launched
SELECT process + :processes, ordinal, function + :functions, module, launches, blocks, block_threads,
    registers, local_bytes, static_shared_bytes, dynamic_shared_bytes
FROM src.raw_launched;
INSERT INTO raw_metrics
SELECT process + :processes, ordinal, function + :functions, name + :strings, value, asked_for
FROM src.raw_metrics;
INSERT INTO raw_codes SELECT id + (:processes << 40), ordinal, function + :functions FROM src.raw_codes;
INSERT INTO raw_instructions
SELECT code + (:processes << 40), pc, opcode + :strings, file + :strings, line, events, awaited, signalled
FROM src.raw_instructions;
INSERT INTO raw_stalls SELECT id + (:processes << 40), name + :strings FROM src.raw_stalls;
INSERT INTO raw_pc_samples SELECT code + (:processes << 40), pc, stall, samples, idle
FROM src.raw_pc_samples;
INSERT INTO raw_tallies
SELECT code + (:processes << 40), pc, executed, threads, sectors, ideal_sectors, wavefronts,
    ideal_wavefronts
FROM src.raw_tallies;
INSERT INTO raw_device_ranges
SELECT process + :processes, ordinal, function + :functions, number, name + :strings, entries, threads,
    cycles
FROM src.raw_device_ranges;

-- A loss with no end lasts until that of its own session.
INSERT INTO raw_losses
SELECT iif(process > 0, process + :processes, -new), kind, reason, count, start + :shift,
    coalesce(stop, max(start, (SELECT max(start + duration) FROM src_parts))) + :shift
FROM src.raw_losses LEFT JOIN hosts ON old = -coalesce(process, 0);
INSERT INTO raw_diagnostics
SELECT iif(process > 0, process + :processes, -new), time + :shift, severity, message
FROM src.raw_diagnostics LEFT JOIN hosts ON old = -coalesce(process, 0);

INSERT INTO raw_kernel_totals
SELECT process + :processes, ordinal, iif(function, function + :functions, 0), count, total, least, most
FROM src.raw_kernel_totals;
INSERT INTO raw_range_totals
SELECT iif(name < 0, name, name + :strings), count, host, gpu_own, gpu FROM src.raw_range_totals WHERE 1
ON CONFLICT DO UPDATE SET gpu_own = gpu_own + excluded.gpu_own, gpu = gpu + excluded.gpu;
-- Two sessions on one GPU at one time may have been busy together.
INSERT INTO raw_busy
SELECT (new << 8) + (device & 255), busy, start + :shift, stop + :shift
FROM src.raw_busy JOIN hosts ON old = max(device, 0) >> 8 WHERE 1
ON CONFLICT DO UPDATE
SET busy = iif(excluded.start >= stop OR excluded.stop <= start, busy + excluded.busy, NULL),
    start = min(start, excluded.start), stop = max(stop, excluded.stop);

-- Such sessions also have the same samples, which `sampled` keeps from coming twice. Its source 2 is
-- the gauges, which are 200 ms apart.
INSERT INTO raw_activity
SELECT (new << 8) + (device & 255) AS gpu, source, start + :shift, duration, busy, sm, tensor, dram,
    pcie_rx, pcie_tx, nvlink_rx, nvlink_tx
FROM src.raw_activity a JOIN hosts ON old = device >> 8
WHERE NOT EXISTS (SELECT 1 FROM sampled s WHERE s.id = gpu AND s.source = a.source
                  AND moment BETWEEN start + :shift - duration / 2 AND start + :shift + duration / 2);
INSERT INTO raw_gauges
SELECT (new << 8) + (device & 255) AS gpu, time + :shift, busy, memory, total, milliwatts, sm_mhz,
    memory_mhz, celsius, throttle + :strings
FROM src.raw_gauges JOIN hosts ON old = device >> 8
WHERE NOT EXISTS (SELECT 1 FROM sampled s WHERE s.id = gpu AND s.source = 2
                  AND moment BETWEEN time + :shift - 100000000 AND time + :shift + 100000000);
INSERT OR IGNORE INTO sampled
SELECT (new << 8) + (device & 255), source, start + :shift
FROM (SELECT device, source, start FROM src.raw_activity
      UNION ALL SELECT device, 2, time FROM src.raw_gauges)
JOIN hosts ON old = device >> 8;
INSERT INTO raw_gpu_memory SELECT (new << 8) + (device & 255), time + :shift, process + :processes, bytes
FROM src.raw_gpu_memory JOIN hosts ON old = device >> 8;
INSERT INTO raw_xids SELECT (new << 8) + (device & 255) AS gpu, time + :shift, xid
FROM src.raw_xids x JOIN hosts ON old = device >> 8
WHERE NOT EXISTS (SELECT 1 FROM main.raw_xids o
                  WHERE o.device = gpu AND o.xid = x.xid AND abs(o.time - x.time - :shift) < 100000000);

DELETE FROM hosts;
DELETE FROM src_hosts;
DELETE FROM src_parts;
DELETE FROM src_owners;
DELETE FROM src_range_hosts;
