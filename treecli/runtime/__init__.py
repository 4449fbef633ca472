"""What every layer stands on: kernels, threads, random streams, progress and errors."""
