"""The op table: what each op does to channels and to time."""
