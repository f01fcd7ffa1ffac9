-- A synchronous copy holds the host until it is done.
SELECT 'blocking_copies', 'Synchronous copies', device, total_ns, active_ns, example_ns,
    printf('%,d synchronous copies (mostly %s), %s in all, held the host and ran with nothing '
        || 'beside them%s.', pieces, work, format_size(bytes), place),
    'Use cudaMemcpyAsync on a stream of its own, so that kernels run meanwhile.'
FROM causes WHERE cause = 'blocking_copy' AND recurs
