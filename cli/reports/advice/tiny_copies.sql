-- A copy under 64 KiB costs mostly its launch.
SELECT 'tiny_copies', 'Many tiny copies', device, total_ns, active_ns, example_ns,
    printf('%,d copies (mostly %s) moved only %s each on average%s.',
        pieces, work, format_size(bytes / pieces), place),
    'Gather them into one buffer and copy that once, or keep those values on the GPU.'
FROM causes WHERE cause = 'tiny_copy' AND recurs
