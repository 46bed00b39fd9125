"""Places where a model can be timed. Each gives a Measurement that names its source."""
