"""One typed function for each verb that runs a single stage."""
