"""The time of each feature beside a peer or a floor: `python -m benchmarks.features`."""
