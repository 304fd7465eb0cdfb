"""CPU cores, memory, GPUs and worker processes."""
