"""Files, and Label Studio's configs and results, to and from spans."""
