"""The command line. Heavy packages are imported inside each verb, so that help is quick."""
