"""One typed function for each verb."""
