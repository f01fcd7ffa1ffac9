-- The frame that stands for each stack: the innermost of the best rank that it has.
SELECT stack_id, iif(rank < 3, file, NULL), iif(rank < 3, line, NULL), iif(rank < 3, function, NULL),
    CASE WHEN rank IN (0, 2) THEN file || ':' || line
        WHEN rank = 1 THEN module
        WHEN (SELECT source FROM scope) IS NULL THEN '(no named frame: build with -g)'
        ELSE '(not from --source)' END
FROM (SELECT *, min((rank << 32) + depth) FROM ranked_frames GROUP BY stack_id)
