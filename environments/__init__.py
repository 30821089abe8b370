"""The bundled benchmarks: tasks, steps, scoring and headline metrics."""
