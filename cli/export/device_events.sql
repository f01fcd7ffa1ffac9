-- The columns are enum device_column. The LIMIT keeps the names out of the sort.
SELECT w.process, w.device, w.stream, w.start, w.duration, w.kind,
    ((w.process - 1) << 40) + w.correlation, w.launched, w.graph, w.context, name.text,
    range_name.text, w.bytes, w.detail, w.src_memory, w.dst_memory,
    s.grid_x || ', ' || s.grid_y || ', ' || s.grid_z,
    s.block_x || ', ' || s.block_y || ', ' || s.block_z, s.registers, s.shared_bytes
FROM (SELECT * FROM scoped_work ORDER BY process, device, stream, start LIMIT -1) w
LEFT JOIN raw_shapes s ON w.kind = 0 AND s.id = w.detail
LEFT JOIN raw_functions f ON f.id = s.function
LEFT JOIN raw_strings name ON name.id = f.name
LEFT JOIN raw_ranges r ON r.id = w.range
LEFT JOIN raw_strings range_name ON range_name.id = r.name
