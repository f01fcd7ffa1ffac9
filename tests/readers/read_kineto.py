"""Prints what Holistic Trace Analysis makes of a folder, as JSON."""

import json
import sys

from hta.trace_analysis import TraceAnalysis

analysis = TraceAnalysis(trace_dir=sys.argv[1], include_last_profiler_step=True)
kinds, kernels = analysis.get_gpu_kernel_breakdown(
    visualize=False, num_kernels=999, duration_ratio=1
)
tables = {
    "temporal": analysis.get_temporal_breakdown(visualize=False),
    "kernels": kernels,
    "idle": analysis.get_idle_time_breakdown(ranks=[0], visualize=False)[0],
}
result = {name: json.loads(table.to_json(orient="records")) for name, table in tables.items()}
print(json.dumps(result | {"steps": [int(step) for step in analysis.t.get_iterations(0)]}))
