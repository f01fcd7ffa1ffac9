-- Call stacks. A store may lack all of this, as it may samples.sql. The ids of stacks and places are
-- made as those of ranges are.

-- The process took the stack of one call in this many.
CREATE TABLE raw_stacking (process INTEGER PRIMARY KEY, one_in INT);
CREATE TABLE raw_site_stacks (site INTEGER PRIMARY KEY, stack INT);
-- `place` is its number within the process. A `borrowed` frame is the main thread's.
CREATE TABLE raw_frames (
    stack INT, depth INT, place INT, borrowed INT, PRIMARY KEY (stack, depth)
) WITHOUT ROWID;
CREATE TABLE raw_places (id INTEGER PRIMARY KEY, kind INT, module INT, address INT);
-- A place has a level for each function that was inlined there, the innermost first. It has none
-- until it is named, which may be never.
CREATE TABLE raw_place_lines (
    place INT, level INT, function INT, file INT, line INT, PRIMARY KEY (place, level)
) WITHOUT ROWID;

CREATE VIEW stacks AS
SELECT f.stack AS stack_id,
    row_number() OVER (PARTITION BY f.stack ORDER BY f.depth, l.level) - 1 AS depth,
    CASE place.kind WHEN 0 THEN 'native' WHEN 1 THEN 'python' ELSE 'cut' END AS kind,
    function.text AS function, file.text AS file, l.line, module.text AS module, place.address,
    CASE WHEN f.borrowed THEN 'main_thread' ELSE 'thread' END AS attribution, p.pid,
    (f.stack >> 40) + 1 AS process_id
FROM raw_frames f
LEFT JOIN raw_places place ON place.id = (f.stack >> 40 << 40) + f.place
LEFT JOIN raw_place_lines l ON l.place = place.id
LEFT JOIN raw_strings function ON function.id = l.function
LEFT JOIN raw_strings file ON file.id = l.file
LEFT JOIN raw_strings module ON module.id = place.module
LEFT JOIN raw_processes p ON p.id = (f.stack >> 40) + 1;

CREATE VIEW launch_stacks AS
SELECT CAST((l.id >> 40) + 1 AS INT) AS process_id,
    CAST(l.id & 0xffffffffff AS INT) AS correlation_id, s.stack AS stack_id
FROM raw_launches l JOIN raw_site_stacks s ON s.site = l.site;

CREATE VIEW sync_stacks AS
SELECT c.process AS process_id, c.correlation AS correlation_id, s.stack AS stack_id
FROM raw_calls c JOIN raw_site_stacks s ON s.site = c.site;
