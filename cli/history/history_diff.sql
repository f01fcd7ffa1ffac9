-- Each kernel's mean time on the two sides. `sides` has each summary's side, 0 or 1, and the name under
-- which it is compared. The noise is three standard errors, from the spread between summaries.
WITH spans AS (
    SELECT subject, side, sum(traced_ns) / 1e9 AS traced_s FROM sides JOIN summaries USING (id) GROUP BY 1, 2
), means AS (
    SELECT subject, side, name, count, total_ns, estimated_ns, 1.0 * total_ns / count AS mean
    FROM kernel_summaries JOIN sides ON id = summary_id
    WHERE subject IN (SELECT subject FROM spans WHERE traced_s > 0 GROUP BY 1 HAVING count(*) = 2)
), kernels AS (
    SELECT subject, side, name, 1.0 * sum(total_ns) / sum(count) AS mean, sum(count) / traced_s AS rate,
        100.0 * sum(estimated_ns) / sum(sum(estimated_ns)) OVER (PARTITION BY subject, side) AS share,
        max(avg(mean * mean) - avg(mean) * avg(mean), 0) / (count(*) - 1) AS variance
    FROM means JOIN spans USING (subject, side) GROUP BY 1, 2, 3
), pairs AS (
    SELECT subject, name, max(iif(side, NULL, mean)) AS before, max(iif(side, mean, NULL)) AS after,
        total(iif(side, 0, rate)) AS rate_before, total(iif(side, rate, 0)) AS rate_after,
        max(share) AS share, iif(count(variance) = 2, 3 * sqrt(sum(variance)), NULL) AS noise
    FROM kernels GROUP BY 1, 2
)
SELECT CAST(round(before) AS INTEGER) AS before_ns, CAST(round(after) AS INTEGER) AS after_ns,
    round(100 * (after - before) / before, 1) AS "change_%", round(100 * noise / before, 1) AS "noise_%",
    round(share, 1) AS "share_%", round(rate_before, 1) AS "before/s", round(rate_after, 1) AS "after/s",
    CASE WHEN before IS NULL THEN 'new' WHEN after IS NULL THEN 'gone'
         WHEN abs(after - before) <= max(coalesce(noise, 0), before / 100) THEN 'same'
         ELSE iif(after > before, 'slower', 'faster') || iif(noise IS NULL, '?', '') END AS verdict,
    subject AS job, name AS kernel
FROM pairs
ORDER BY verdict = 'same', share * coalesce(abs(after - before) / max(before, after), 1) DESC
