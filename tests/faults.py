"""The jobs of workloads/faults.cu, and the rule of advice that names the fault of each."""

FAULTS = {
    "launch_bound": "launch_bound",
    "starved": "starved",
    "sync_in_loop": "sync_in_loop",
    "pageable": "pageable_copies",
    "blocking_copy": "blocking_copies",
    "blocking_memset": "blocking_memsets",
    "churn": "allocation_churn",
    "small_grid": "small_grids",
    "server": "tiny_copies",
}
