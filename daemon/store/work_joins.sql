LEFT JOIN raw_lanes lane ON lane.id = w.lane
LEFT JOIN raw_processes p ON p.id = lane.process
LEFT JOIN raw_devices d ON d.process = lane.process AND d.ordinal = lane.ordinal
LEFT JOIN raw_launches launch ON launch.id = ((lane.process - 1) << 40) + w.correlation
LEFT JOIN raw_sites site ON site.id = launch.site
LEFT JOIN raw_ranges r ON r.id = ((lane.process - 1) << 40) + launch.range
LEFT JOIN raw_strings range_name ON range_name.id = r.name
