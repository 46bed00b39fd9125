"""What scripts/bench.py runs. Each has ``run``, and ``add_arguments`` if it takes any."""
