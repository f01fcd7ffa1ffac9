-- GPU time by the line that launched it. With max(), `name` comes from the row that has the most.
SELECT all_ns AS total_ns, round(100.0 * all_ns / sum(all_ns) OVER (), 1) AS "%", count, sampled,
    short_path(place) AS line, function, name AS mostly
FROM (SELECT place, function, name, max(total_ns), sum(total_ns) AS all_ns, sum(count) AS count,
          sum(sampled) AS sampled
      FROM line_work GROUP BY 1, 2)
ORDER BY 1 DESC, 5
