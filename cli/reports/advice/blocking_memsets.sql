-- A synchronous memset of pinned or managed memory holds the host until it is done.
SELECT 'blocking_memsets', 'Synchronous memsets', device, total_ns, active_ns, example_ns,
    printf('%,d synchronous memsets, %s in all, held the host and ran with nothing beside them%s.',
        pieces, format_size(bytes), place),
    'Use cudaMemsetAsync, or clear the data where it is used, in device memory.'
FROM causes WHERE cause = 'blocking_memset' AND recurs
